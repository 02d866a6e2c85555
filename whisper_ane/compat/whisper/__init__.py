"""openai-whisper's interface. Write `from whisper_ane.compat import whisper`."""

from whisper_ane.compat.whisper import audio, decoding, model, tokenizer, utils
from whisper_ane.compat.whisper.audio import load_audio, log_mel_spectrogram, pad_or_trim
from whisper_ane.compat.whisper.decoding import (
    DecodingOptions,
    DecodingResult,
    decode,
    detect_language,
)
from whisper_ane.compat.whisper.model import ModelDimensions, Whisper, available_models, load_model
from whisper_ane.compat.whisper.transcribe import transcribe

__version__ = "20250625"  # of the package whose interface this is

__all__ = [
    "DecodingOptions", "DecodingResult", "ModelDimensions", "Whisper", "audio", "available_models",
    "decode", "decoding", "detect_language", "load_audio", "load_model", "log_mel_spectrogram",
    "model", "pad_or_trim", "tokenizer", "transcribe", "utils",
]  # fmt: skip
