"""Whole commands, beside a Mac's other runtimes. Usage: mac_peers.py MODEL AUDIO"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import peers
from speech_set import print_table, write_wav

import whisper_ane
from whisper_ane.bundle.stock import stock_name


def measure(command: list[object], folder: str) -> list[str]:
    """The first run fills caches, and is left out."""
    if not shutil.which(str(command[0])):
        return ["not installed", ""]
    times = []
    for _ in range(4):
        began = time.perf_counter()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=folder)
        times.append(time.perf_counter() - began)
        if done.returncode:
            return ["failed", " ".join(done.stderr.split())[-60:]]
    return [f"{statistics.median(times[1:]):.2f}", " ".join(done.stdout.split())[-60:]]


def main(name: str, audio: str) -> None:
    stock = stock_name(name) or name
    mlx = f"mlx-community/whisper-{stock}" + ("" if stock.endswith("turbo") else "-mlx")
    with tempfile.TemporaryDirectory() as folder:
        wav, ggml = Path(folder, "audio.wav"), Path(folder, "ggml.bin")
        write_wav(wav, whisper_ane.load_audio(audio))
        commands: dict[str, list[object]] = {
            "whisper-ane": ["whisper-ane", "run", wav, "--model", name],
            "mlx-whisper": ["mlx_whisper", wav, "--model", mlx],
            # No Core ML encoder lies beside this file, so it runs on Metal.
            "whisper.cpp f16": ["whisper-cli", "-f", wav, "-m", ggml, "-bs", 1, "-l", "auto"],
        }
        if shutil.which("whisper-cli"):
            peers.write_whisper_cpp_f16(name, ggml)
        rows = [[system, *measure(command, folder)] for system, command in commands.items()]
    print_table([f"{name}, greedy", "Seconds", "End of its output"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
