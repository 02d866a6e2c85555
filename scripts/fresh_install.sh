#!/usr/bin/env bash
# A new user's first run, without torch: from a wheel, and from a git URL. PYTHON picks the Python.
set -euo pipefail
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/environment.sh"
python="$(choose_python)"
folder="$(mktemp -d)"
trap 'rm -rf "$folder"' EXIT
cd "$folder"
git clone --quiet "$checkout" source
cp source/whisper_ane/assets/sample.wav .

first_run() {
    local name="$1" requirement="$2"
    "$python" -m venv "$name"
    "$name/bin/pip" install --quiet --disable-pip-version-check "$requirement"
    if "$name/bin/python" -c "import torch" 2>/dev/null; then
        echo "torch was installed too." >&2
        exit 1
    fi
    echo "== From a $name, on $("$name/bin/python" -V): $(du -sm "$name" | cut -f1) MB installed"
    WHISPER_ANE_HOME="$folder/home-$name" "$name/bin/whisper-ane" run sample.wav
}

"$python" -m pip wheel --quiet --disable-pip-version-check --no-deps ./source
first_run wheel whisper_ane-*.whl
first_run url "git+file://$checkout"
