# shellcheck shell=bash
# Sourced by the other scripts. `install EXTRAS` puts this checkout into .venv and activates it.

checkout="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

find_python() {
    local candidate
    for candidate in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "whisper-ane needs Python 3.11 or later. Install one, or name it in PYTHON." >&2
    return 1
}

install() {
    local venv="$checkout/.venv" python inputs
    if [ ! -x "$venv/bin/python" ]; then
        python="$(find_python)"
        "$python" -m venv "$venv"
    fi
    export PATH="$venv/bin:$checkout/.tools/bin:$PATH"
    inputs="$(cat "$checkout"/{pyproject.toml,setup.py} "$checkout"/whisper_ane/kernels/c/* | cksum)"
    if [ "$(cat "$venv/installed-$1" 2>/dev/null)" = "$inputs" ]; then
        return
    fi
    echo "Installing whisper-ane[$1] into $venv" >&2
    # torch comes first, so that no dependency picks another build than the tested one.
    python -m pip install --quiet --disable-pip-version-check --no-compile torch==2.13.0 uv
    local uv=(uv pip install --quiet --python "$venv/bin/python")
    if [[ "$1" == *test* ]]; then
        # The tests only read these. One pins a torch that no current Python can install, and
        # the other needs Metal.
        "${uv[@]}" --no-deps ane_transformers mlx-whisper==0.4.3
    fi
    "${uv[@]}" --editable "${checkout}[$1]"
    echo "$inputs" >"$venv/installed-$1"
}
