"""mlx-whisper's interface. Write `from whisper_ane.compat import mlx_whisper`."""

import sys

from whisper_ane.compat.mlx_whisper import audio, load_models, writers
from whisper_ane.compat.mlx_whisper.transcribe import transcribe
from whisper_ane.compat.whisper import decoding, tokenizer

__version__ = "0.4.3"  # of the package whose interface this is

__all__ = ["audio", "decoding", "load_models", "tokenizer", "transcribe", "writers"]

# mlx-whisper took these two modules over from openai-whisper, with the same names.
sys.modules.update({f"{__name__}.decoding": decoding, f"{__name__}.tokenizer": tokenizer})
