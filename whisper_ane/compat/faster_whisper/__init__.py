"""faster-whisper's interface. Write `from whisper_ane.compat import faster_whisper`."""

from whisper_ane.compat.faster_whisper.audio import decode_audio
from whisper_ane.compat.faster_whisper.transcribe import BatchedInferencePipeline, WhisperModel
from whisper_ane.compat.faster_whisper.utils import (
    available_models,
    download_model,
    format_timestamp,
)

__version__ = "1.2.1"  # of the package whose interface this is

__all__ = [
    "BatchedInferencePipeline", "WhisperModel", "__version__", "available_models", "decode_audio",
    "download_model", "format_timestamp",
]  # fmt: skip
