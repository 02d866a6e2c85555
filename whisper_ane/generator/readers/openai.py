"""OpenAI's .pt files."""

from pathlib import Path

from whisper_ane.bundle.description import Description, Dimensions, SpecialTokens
from whisper_ane.bundle.stock import default_alignment_heads
from whisper_ane.common.errors import FormatError
from whisper_ane.generator.checkpoint import Checkpoint, stock_vocabulary
from whisper_ane.generator.readers.files import lazy_state, read_pickle


def read_openai(path: Path) -> Checkpoint:
    content = read_pickle(path)
    try:
        dims, state = Dimensions(**content["dims"]), content["model_state_dict"]
    except (KeyError, TypeError, IndexError):
        raise FormatError(
            "it lacks the dims and model_state_dict of an openai-whisper checkpoint"
        ) from None
    heads = default_alignment_heads(dims, path.stem)
    description = Description(dims, SpecialTokens.stock(dims.n_vocab), heads)
    return Checkpoint(description, lazy_state(state, path.name), stock_vocabulary(dims.n_vocab))
