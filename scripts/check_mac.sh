#!/usr/bin/env bash
# Usage: check_mac.sh [MODEL [AUDIO]] > report.md
# On Apple Silicon: the self-check, the timings and the tests that need real Core ML, as a report.
# whisper.cpp is timed if whisper-cli is on PATH, and mlx-whisper if mlx_whisper is.
set -euo pipefail
if [ "$(uname -sm)" != "Darwin arm64" ]; then
    echo "This check needs an Apple Silicon Mac and an arm64 shell. Elsewhere, run scripts/test.sh." >&2
    exit 1
fi
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/environment.sh"
install test
model="${1:-base}"
audio="${2:-$checkout/whisper_ane/assets/sample.wav}"
failed=()

# A step that fails is a finding, so the report shows it and goes on.
section() {
    local title="$1"
    shift
    echo "$title..." >&2
    printf '\n## %s\n\n```\n' "$title"
    "$@" 2>&1 || failed+=("$title")
    printf '```\n'
}

# It fails where there is no Neural Engine, as in a virtual machine, which is no fault of ours.
doctor() {
    whisper-ane doctor "$model" || true
}

echo "# whisper-ane $(git -C "$checkout" describe --always --dirty 2>/dev/null), $(date +%F)"
echo
echo "$(sysctl -n machdep.cpu.brand_string), macOS $(sw_vers -productVersion), $(python -V), $model"
section "Self-check" whisper-ane generate "$model"
if [ "${#failed[@]}" -gt 0 ]; then
    section "A model for the CPU instead" whisper-ane generate "$model" --cpu-only
fi
section "Exact, short and merged windows, inside Core ML and around it" whisper-ane bench "$model"
section "Threads, batch sizes and merged frames" python "$checkout/scripts/sweep.py" "$model" "$audio"
section "Doctor" doctor
section "Whole commands" python "$checkout/scripts/mac_peers.py" "$model" "$audio"
section "Tests on real Core ML" python -m pytest -q -m mac --rootdir "$checkout" "$checkout/tests"

if [ "${#failed[@]}" -gt 0 ]; then
    printf '\nFailed: %s.' "${failed[@]}"
    echo
    exit 1
fi
printf '\nEvery step passed.\n'
