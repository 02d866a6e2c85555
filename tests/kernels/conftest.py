import functools
import struct
import subprocess
import sys

import pytest

from tests.support import ROOT, run, tool
from whisper_ane.kernels import instruction_sets, load_kernels
from whisper_ane.kernels.c_form import CKernels

SOURCES = ROOT / "whisper_ane/kernels/c"
FLAGS = ["-O3", "-std=gnu11", "-ffp-contract=off", f"-I{SOURCES}"]
EMULATED = [pytest.param(f"qemu-{name}", marks=pytest.mark.slow) for name in ("gcc", "clang")]


class Replay:
    """The extension's functions, run by replay.c in another process."""

    def __init__(self, *command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __getitem__(self, name):
        return functools.partial(self._call, name)

    def _give(self, buffer):
        data = b"" if buffer is None else bytes(memoryview(buffer))
        self.process.stdin.write(struct.pack("<q", -1 if buffer is None else len(data)) + data)

    def _take(self):
        self.process.stdin.flush()
        return self.process.stdout.read(*struct.unpack("<q", self.process.stdout.read(8)))

    def _call(self, name, *arguments):
        self._give(name.encode())
        pairs = list(zip(self._take().decode(), arguments, strict=True))
        for kind, value in pairs:
            if kind in "nl":
                self.process.stdin.write(struct.pack("<d", len(value) if kind == "l" else value))
            for buffer in {"n": (), "l": value}.get(kind, [value]):
                self._give(buffer)
        problem = self._take()
        for kind, value in pairs:
            if kind == "w" and (data := self._take()):
                memoryview(value).cast("B")[:] = data
        if problem:
            raise ValueError(f"{name} needs {problem.decode()}")


def build_for_arm(compiler, program):
    gcc, neon = tool("aarch64-linux-gnu-gcc"), SOURCES / "isa_neon.c"
    if compiler == "clang":  # which is what compiles it on a Mac
        target = ["-target", "aarch64-linux-gnu", "-mcpu=generic+dotprod", "-fno-sanitize=all"]
        run(
            sys.executable, "-m", "ziglang", "cc", *target, *FLAGS, "-c", neon, "-o", f"{program}.o"
        )
        neon = f"{program}.o"
    sources = [ROOT / "tests/kernels/replay.c", SOURCES / "kernels.c", SOURCES / "pool.c", neon]
    run(gcc, *FLAGS, "-static", "-pthread", *sources, "-lm", "-o", program)


@pytest.fixture(scope="session", params=[*instruction_sets(), *EMULATED])
def kernels(request, tmp_path_factory):
    if not request.param.startswith("qemu"):
        yield load_kernels(request.param, threads=3)
        return
    qemu, program = tool("qemu-aarch64"), tmp_path_factory.mktemp("arm") / "replay"
    build_for_arm(request.param.removeprefix("qemu-"), program)
    replay = Replay(qemu, "-cpu", "neoverse-n1", program)
    with replay.process:
        yield CKernels("neon", 3, replay)
