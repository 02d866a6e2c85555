import platform
import sys
import sysconfig

import pytest

from tests.kernels.conftest import FLAGS, SOURCES
from tests.support import ROOT, TRAIN, TRAIN_WORDS, python, run, tool, words
from whisper_ane import OptionError
from whisper_ane.kernels import instruction_sets, load_kernels

pytestmark = pytest.mark.slow


def test_the_extension_is_built_and_chosen():
    assert load_kernels().name == instruction_sets()[0]
    with pytest.raises(OptionError, match="cannot run here"):
        load_kernels("avx2" if "neon" in instruction_sets() else "neon")


def test_numpy_takes_over_without_the_extension(tiny_ggml):
    hidden = """import sys; sys.modules["whisper_ane.kernels._native"] = None
import whisper_ane.cli; whisper_ane.cli.main()"""
    done = python(hidden, "run", TRAIN, "--model", tiny_ggml, "--encoder", "cpu")
    assert words(done.stdout) == TRAIN_WORDS
    assert "C kernels are missing" in done.stderr


@pytest.mark.parametrize("source", sorted(path.name for path in SOURCES.glob("*.c")))
def test_it_compiles_for_macos(source, tmp_path):
    headers = f"-isystem{sysconfig.get_path('include')}"
    flags = ["-target", "aarch64-macos", "-Wall", "-Wextra", "-Werror", *FLAGS, headers]
    run(
        sys.executable,
        "-m",
        "ziglang",
        "cc",
        *flags,
        "-c",
        SOURCES / source,
        "-o",
        tmp_path / "out.o",
    )
    assert (tmp_path / "out.o").read_bytes()[:8] == bytes.fromhex(
        "cffaedfe0c000001"
    )  # arm64 Mach-O


def test_the_pool_under_thread_sanitizer(tmp_path):
    sources, program = (
        [ROOT / "tests/kernels/pool_stress.c", SOURCES / "pool.c"],
        tmp_path / "stress",
    )
    run(
        tool("cc"),
        "-O1",
        "-g",
        "-fsanitize=thread",
        f"-I{SOURCES}",
        *sources,
        "-pthread",
        "-o",
        program,
    )
    # The sanitizer's memory map collides with the address randomization of newer kernels.
    fixed_addresses = ["setarch", platform.machine(), "-R"] if sys.platform == "linux" else []
    done = run(*fixed_addresses, program)
    assert (done.stdout, done.stderr) == ("every piece ran once\n", "")
