# shellcheck shell=bash
# Sourced by the other scripts. `install EXTRAS` puts this checkout into .venv and activates it.

checkout="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
# The range of `requires-python`. The first is the one that CI tests, so it is the one to fetch.
python_versions=(3.11 3.12 3.13 3.14)
fetched="$checkout/.python"

# Whether every dependency has a wheel for this Python, and it can make a venv and build the kernels.
is_usable() {
    "$1" - "${python_versions[@]}" >/dev/null 2>&1 <<'END'
import ensurepip, os, platform, sys, sysconfig
assert "%d.%d" % sys.version_info[:2] in sys.argv[1:] and sys.implementation.name == "cpython"
assert not sysconfig.get_config_var("Py_GIL_DISABLED")
assert (sys.platform, platform.machine()) != ("darwin", "x86_64")
assert os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
END
}

find_python() {
    local candidate
    for candidate in "${PYTHON:-python3}" python3 "${python_versions[@]/#/python}" \
        "$fetched"/*/bin/python3; do
        if is_usable "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    return 1
}

# Puts a Python into .python, with the first tool that can. Nothing else is installed for good.
fetch_python() {
    local version="${python_versions[0]}" conda uv=uv
    for conda in micromamba mamba conda; do
        if command -v "$conda" >/dev/null; then
            rm -rf "$fetched/conda"
            "$conda" create --yes --quiet --prefix "$fetched/conda" \
                --override-channels --channel conda-forge "python=$version" && return
        fi
    done
    if ! command -v uv >/dev/null; then
        # uv is a program, so any Python's pip can get it. Homebrew's allows it with --target.
        python3 -m pip install --quiet --upgrade --target "$fetched/uv" uv || return
        uv="$fetched/uv/bin/uv"
    fi
    UV_PYTHON_INSTALL_DIR="$fetched" UV_PYTHON_INSTALL_BIN=0 "$uv" python install "$version"
}

# Prints a Python that works: one on this machine, or else a fetched one.
choose_python() {
    local range="${python_versions[0]} to ${python_versions[*]: -1}"
    if [ -n "${PYTHON:-}" ] && ! is_usable "$PYTHON"; then
        echo "Passing over $PYTHON: it is not a Python $range with venv and its headers." >&2
    fi
    find_python && return
    echo "Found no Python $range with venv and its headers. Fetching one into $fetched" >&2
    fetch_python >&2 && find_python && return
    echo "Cannot fetch a Python. Install uv, or name a Python $range in PYTHON." >&2
    return 1
}

prepare_venv() {
    local venv="$1" python
    if is_usable "$venv/bin/python" && "$venv/bin/python" -c "import pip" 2>/dev/null; then
        return
    fi
    python="$(choose_python)" || exit
    if [ -e "$venv" ]; then
        echo "Replacing $venv, whose Python cannot install whisper-ane" >&2
        rm -rf "$venv"
    fi
    "$python" -m venv "$venv"
}

install() {
    local venv="$checkout/.venv" inputs
    prepare_venv "$venv"
    export PATH="$venv/bin:$checkout/.tools/bin:$PATH"
    # cksum prints the paths too, so a checkout that has moved is installed again.
    inputs="$(cksum "$checkout"/{pyproject.toml,setup.py} "$checkout"/whisper_ane/kernels/c/*)"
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
