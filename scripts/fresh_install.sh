#!/usr/bin/env bash
# A new user's first commands, without torch: from a wheel, and from a git URL. PYTHON picks the
# Python.
set -euo pipefail
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/environment.sh"
python="$(choose_python)"
folder="$(mktemp -d)"
editor=""
trap '[ -z "$editor" ] || kill "$editor"; rm -rf "$folder"' EXIT
unset PYTHONPATH
cd "$folder"
git -c advice.detachedHead=false clone --quiet "$checkout" source
cp source/examples/austen.opus .

# Fetches the editor's files from the address that it prints, and corrects a line.
correct_a_line() {
    "$1" - <<'END'
import json, pathlib, time, urllib.request

deadline = time.monotonic() + 120
while not (url := pathlib.Path("address").read_text().strip()):
    assert time.monotonic() < deadline, "The editor printed no address."
    time.sleep(0.05)

def ask(route, body=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return direct.open(url + route, body and json.dumps(body).encode()).read()

assert all(map(ask, ["", "editor.css", "editor.js", "editor-store.js", "recording.wav"]))
shown = json.loads(ask("transcript"))
edit = {"old": [shown["lines"][0]["id"]], "new": [{"id": "new", "text": "Corrected by ear."}]}
ask("change", {"revision": shown["revision"], "edits": [edit]})
ask("formats")
END
}

first_run() {
    local name="$1" requirement="$2"
    "$python" -m venv "$name"
    "$name/bin/pip" install --quiet --disable-pip-version-check "$requirement"
    if "$name/bin/python" -c "import torch" 2>/dev/null; then
        echo "torch was installed too." >&2
        exit 1
    fi
    echo "== From a $name, on $("$name/bin/python" -V): $(du -sm "$name" | cut -f1) MB installed"
    export WHISPER_ANE_HOME="$folder/home-$name"
    local command="$name/bin/whisper-ane" text="text-$name"
    "$command" run austen.opus --output-dir "$text" --output-format json,srt
    : >address
    "$command" edit "$text/austen.json" --no-browser >address &
    editor=$!
    correct_a_line "$name/bin/python"
    kill "$editor"
    editor=""
    grep "Corrected by ear" "$text/austen.srt"
    "$command" search "corrected by ear" "$text"
    "$command" voices list
    "$name/bin/pip" install --quiet --disable-pip-version-check "whisper-ane[speakers] @ $requirement"
    "$command" voices add Reader austen.opus
    "$command" run austen.opus --diarize | grep -F "[Reader]"
    "$command" voices remove Reader
}

"$python" -m pip wheel --quiet --disable-pip-version-check --no-deps ./source
first_run wheel "file://$(echo "$folder"/whisper_ane-*.whl)"
first_run url "git+file://localhost$checkout"
