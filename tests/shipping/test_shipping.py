"""What leaves the checkout: a wheel, a frozen app, the example window."""

import shutil
import sys
import zipfile

import pytest

from tests.support import COMMAND, ROOT, TRAIN, TRAIN_WORDS, python, run, tool, words
from whisper_ane.common.files import stamp_of

pytestmark = pytest.mark.slow

WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, whisper=None, coremltools=None)"
# Started with no way to open a network connection, as is its worker.
NO_NETWORK = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("it tried the network")
sys.addaudithook(refuse)
"""
DRIVE_THE_WINDOW = """
import sys, runpy
window = runpy.run_path(sys.argv[1])["Window"](*sys.argv[2:])
def watch():
    text = window.text.get("1.0", "end")
    if window.status == "Ready":
        window.button.invoke()
    if "news" in text:
        window.button.invoke()
        window.live.close()
        window.show_updates()
        print(window.text.get("1.0", "end"))
        return window.destroy()
    window.after(50, watch)
watch()
window.mainloop()
"""


def test_a_wheel_gives_a_first_transcript_without_torch(home, tmp_path):
    ignored = shutil.ignore_patterns(".*", "*.so", "build", "*.egg-info", "tests", "docs")
    source, pip = (
        shutil.copytree(ROOT, tmp_path / "source", ignore=ignored),
        [sys.executable, "-m", "pip"],
    )
    run(*pip, "wheel", "--no-deps", source, "-w", tmp_path)
    (wheel,) = tmp_path.glob("*-cp311-abi3-*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    (tmp_path / "site/sitecustomize.py").write_text(WITHOUT_TORCH)
    outside = {"cwd": tmp_path, "env": {"PYTHONPATH": str(tmp_path / "site")}}
    done = run(*COMMAND, "run", TRAIN, "--model", "tiny", **outside)
    assert words(done.stdout) == TRAIN_WORDS and "[generate]" in done.stderr
    script = "import whisper_ane as w; print(w.load_model('tiny').kernels, w.__file__)"
    kernels, place = python(script, **outside).stdout.split(maxsplit=1)
    assert place.startswith(str(tmp_path)) and kernels != "numpy"
    assert (tmp_path / "site/whisper_ane/py.typed").exists()


def test_a_frozen_app_without_torch_runs_its_worker_from_a_read_only_bundle(
    tiny_path, home, tmp_path
):
    (tmp_path / "no_network.py").write_text(NO_NETWORK)
    flags = [
        "--add-data",
        f"{tiny_path}:model",
        "--runtime-hook",
        "no_network.py",
        "--log-level",
        "ERROR",
    ]
    # The tests' own dependencies, which sympy would take along: they slow the build.
    flags += [f"--exclude-module={name}" for name in ("matplotlib", "scipy", "PIL", "pytest", "py")]
    run(sys.executable, "-m", "PyInstaller", ROOT / "examples/frozen_app.py", *flags, cwd=tmp_path)
    app = tmp_path / "dist/frozen_app"
    assert not list(app.glob("_internal/torch*"))
    run("chmod", "-R", "a-w", app)
    before = stamp_of(app)
    try:
        for encoder in ("cpu", "simulator"):
            assert (
                words(run(app / "frozen_app", TRAIN, encoder, env={"PATH": ""}).stdout)
                == TRAIN_WORDS
            )
        assert stamp_of(app) == before and list(home.glob("compiled/*/simulator/model.mlmodelc"))
    finally:
        run("chmod", "-R", "u+w", app)


def test_the_dictation_window(tiny_ggml):
    example = ROOT / "examples/dictation.py"
    done = run(
        tool("xvfb-run"), "-a", sys.executable, "-c", DRIVE_THE_WINDOW, example, tiny_ggml, TRAIN
    )
    assert words(done.stdout) == TRAIN_WORDS
