"""How the scripts choose a Python, with stand-ins for interpreters and installers."""

import re
import shutil
import sys
import tomllib

import pytest

from tests.support import ROOT, run
from whisper_ane.audio import silero_weights

# It answers the scripts' questions as a Python of another version would.
INTERPRETER = """#!{python} -I
import ensurepip, os, shutil, sys, sysconfig
sysconfig.get_config_vars()
sys.version_info = {version}
if sys.argv[1] == "-":
    sys.argv.pop(0)
    exec(sys.stdin.read())
elif sys.argv[1:3] == ["-m", "venv"]:
    os.makedirs(sys.argv[3] + "/bin")
    shutil.copy(__file__, sys.argv[3] + "/bin/python")
elif sys.argv[1:3] == ["-m", "pip"]:
    target = sys.argv[sys.argv.index("--target") + 1]
    os.makedirs(target + "/bin")
    shutil.copy(os.environ["SPARE"] + "/uv", target + "/bin")
"""
INSTALLERS = {
    "uv": '[ "$*" = "python install 3.11" ] && into="$UV_PYTHON_INSTALL_DIR/cpython-3.11"',
    "conda": '[[ "$*" == *"conda-forge python=3.11" ]] && into="$5"',
}


def write_program(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    path.chmod(0o755)


def write_python(path, minor):
    write_program(path, INTERPRETER.format(python=sys.executable, version=(3, minor, 0)))


@pytest.fixture
def prepare(tmp_path):
    """Makes .venv on a machine that has only what is in tmp_path/bin. Gives its minor version."""
    (tmp_path / "scripts").mkdir()
    shutil.copy(ROOT / "scripts/environment.sh", tmp_path / "scripts")
    write_python(tmp_path / "spare/python3", 11)
    for name, condition in INSTALLERS.items():
        work = 'mkdir -p "$into/bin" && cp "$SPARE/python3" "$into/bin"'
        write_program(tmp_path / "spare" / name, f"#!/bin/bash\n{condition} && {work}\n")
    (tmp_path / "bin").mkdir()
    for name in ("cp", "dirname", "mkdir", "rm"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))

    def prepare(status=0):
        script = "set -euo pipefail; . scripts/environment.sh; prepare_venv .venv"
        env = {"PATH": str(tmp_path / "bin"), "SPARE": str(tmp_path / "spare"), "PYTHON": ""}
        done = run("/bin/bash", "-c", script, cwd=tmp_path, env=env, status=status)
        if status:
            return done.stderr
        return int(re.search(r"\(3, (\d+)", (tmp_path / ".venv/bin/python").read_text())[1])

    return prepare


@pytest.mark.parametrize(("minor", "installer"), [(9, "uv"), (15, "conda"), (9, None), (15, None)])
def test_a_python_that_works_is_fetched_and_replaces_a_bad_venv(
    prepare, tmp_path, minor, installer
):
    write_python(tmp_path / "bin/python3", minor)
    write_python(tmp_path / ".venv/bin/python", minor)
    if installer:
        shutil.copy(tmp_path / "spare" / installer, tmp_path / "bin")
    assert prepare() == 11


def test_one_that_is_there_comes_first_and_a_good_venv_stays(prepare, tmp_path):
    write_python(tmp_path / "bin/python3", 15)
    write_python(tmp_path / "bin/python3.13", 13)
    assert prepare() == 13 and not (tmp_path / ".python").exists()
    write_python(tmp_path / "bin/python3", 12)
    assert prepare() == 13


def test_without_any_the_venv_is_left_and_the_message_has_the_cure(prepare, tmp_path):
    write_python(tmp_path / ".venv/bin/python", 15)
    assert "Install uv, or name a Python 3.11 to 3.14 in PYTHON" in prepare(status=1)
    assert (tmp_path / ".venv/bin/python").exists()


def test_the_scripts_and_the_package_state_one_range():
    script = (ROOT / "scripts/environment.sh").read_text()
    first, last = re.search(r"python_versions=\(3\.(\d+) .* 3\.(\d+)\)", script).groups()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">=3.{first},<3.{int(last) + 1}"


@pytest.mark.parametrize(
    ("index", "url"),
    [
        ("https://mirror.test/simple?a=b", "https://mirror.test/simple?a=b"),
        ("ours=https://mirror.test/simple?a=b", "https://mirror.test/simple?a=b"),
        ("our-own=https://mirror.test/simple", "https://ann:p%40ss@mirror.test/simple"),
    ],
)
def test_the_build_takes_an_index_in_each_of_uv_s_forms(monkeypatch, index, url):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index)
    monkeypatch.setenv("UV_INDEX", f"{index} {index}")
    monkeypatch.setenv("UV_INDEX_OUR_OWN_USERNAME", "ann")
    monkeypatch.setenv("UV_INDEX_OUR_OWN_PASSWORD", "p@ss")
    variables = silero_weights.pip_environment()
    assert (variables["PIP_INDEX_URL"], variables["PIP_EXTRA_INDEX_URL"]) == (url, f"{url} {url}")
