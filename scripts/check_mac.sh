#!/usr/bin/env bash
# Usage: check_mac.sh [AUDIO]
# On Apple Silicon: the tests that need real Core ML, doctor, bench and the peers, as one report.
# whisper.cpp is timed if whisper-cli is on PATH, and mlx-whisper if mlx_whisper is.
set -euo pipefail
if [ "$(uname -sm)" != "Darwin arm64" ]; then
    echo "This check needs an Apple Silicon Mac and an arm64 shell. Elsewhere, run scripts/test.sh." >&2
    exit 1
fi
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/environment.sh"
install test
audio="${1:-$checkout/whisper_ane/assets/sample.wav}"
status=0

section() {
    printf '\n## %s\n\n```\n' "$1"
    shift
    "$@" 2>&1 || { status=1; echo "(failed)"; }
    printf '```\n'
}

echo "# whisper-ane $(git -C "$checkout" describe --always --dirty 2>/dev/null), $(date +%F)"
section "Tests on real Core ML" python -m pytest -q -m mac --rootdir "$checkout" "$checkout/tests"
section "generate" whisper-ane generate base
section "bench" whisper-ane bench base
# doctor fails where there is no Neural Engine, as in a virtual machine. That is a finding.
section "doctor" sh -c "whisper-ane doctor base || true"
section "Whole commands" python "$checkout/scripts/mac_peers.py" "$audio"
exit "$status"
