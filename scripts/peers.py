"""Other Whisper runtimes, each loaded with the same Hugging Face weights as ours."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from whisper_ane.bundle.home import home
from whisper_ane.bundle.stock import hub_id

THREADS = int(os.environ.get("BENCHMARK_THREADS", 2))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it once, when it is imported


def peer_path(name: str) -> Path:
    (home() / "peers").mkdir(parents=True, exist_ok=True)
    return home() / "peers" / name


def checkpoint(name: str) -> Any:
    from whisper_ane.common.control import Control
    from whisper_ane.generator.readers import read_checkpoint
    from whisper_ane.generator.sources import Source

    return read_checkpoint(Source.parse(name), Control())


def faster_whisper_folder(name: str) -> Path:
    """Stored as float16, like the models that faster-whisper downloads."""
    folder = peer_path(f"ctranslate2-{name}")
    if not folder.exists():
        from ctranslate2.converters import TransformersConverter

        converter = TransformersConverter(
            hub_id(name), copy_files=["tokenizer.json", "preprocessor_config.json"]
        )
        converter.convert(str(folder), quantization="float16")
    return folder


def faster_whisper(name: str) -> Any:
    from faster_whisper import WhisperModel

    return WhisperModel(
        str(faster_whisper_folder(name)), "cpu", compute_type="int8", cpu_threads=THREADS
    )


def write_whisper_cpp_f16(name: str, path: Path) -> None:
    from whisper_ane.bundle.ggml import write_ggml

    weights = checkpoint(name)
    dims, filters = weights.description.dimensions, weights.mel_filters()
    write_ggml(path, dims, filters, weights.vocabulary, weights.items(), "f16")


def whisper_cpp_file(name: str) -> Path:
    path, full = peer_path(f"ggml-{name}-q8_0.bin"), peer_path(f"ggml-{name}.bin")
    if not path.exists():
        if not shutil.which("whisper-quantize"):
            raise SystemExit("Put whisper.cpp's whisper-quantize on PATH (conda-forge has it).")
        write_whisper_cpp_f16(name, full)
        subprocess.run(["whisper-quantize", full, path, "q8_0"], check=True, capture_output=True)
        full.unlink()
    return path


def whisper_cpp(name: str, **settings: Any) -> Any:
    from pywhispercpp.model import Model

    path = str(whisper_cpp_file(name))
    quiet = {"print_progress": False, "redirect_whispercpp_logs_to": None}
    return Model(path, n_threads=THREADS, **quiet, **settings)


def whisper_cpp_timings(model: Any) -> str:
    """What it would log."""
    import _pywhispercpp as native

    lines: list[str] = []
    native.whisper_log_set(lambda level, text: lines.append(text))
    model.print_timings()
    native.whisper_log_set(None)
    return "".join(lines)
