"""OpenAI's released models."""

import re
from typing import NamedTuple

from whisper_ane.bundle.description import Dimensions


class StockModel(NamedTuple):
    shape: tuple[int, int, int]  # vocabulary, width, decoder layers
    alignment_heads: str  # layer.head


STOCK_MODELS = {
    "tiny.en": StockModel((51864, 384, 4), "1.0 2.0 2.5 3.0 3.1 3.2 3.3 3.4"),
    "tiny": StockModel((51865, 384, 4), "2.2 3.0 3.2 3.3 3.4 3.5"),
    "base.en": StockModel((51864, 512, 6), "3.3 4.7 5.1 5.5 5.7"),
    "base": StockModel((51865, 512, 6), "3.1 4.2 4.3 4.7 5.1 5.2 5.4 5.6"),
    "small.en": StockModel(
        (51864, 768, 12),
        "6.6 7.0 7.3 7.8 8.2 8.5 8.7 9.0 9.4 9.8 9.10 10.0 10.1 10.2 10.3 10.6 10.11 11.2 11.4",
    ),
    "small": StockModel((51865, 768, 12), "5.3 5.9 8.0 8.4 8.7 8.8 9.0 9.7 9.9 10.5"),
    "medium.en": StockModel(
        (51864, 1024, 24),
        "11.4 14.1 14.12 14.14 15.4 16.0 16.4 16.9 17.12 17.14 18.7 18.10 18.15 20.0 20.3 20.9 "
        "20.14 21.12",
    ),
    "medium": StockModel((51865, 1024, 24), "13.15 15.4 15.15 16.1 20.0 23.4"),
    "large-v2": StockModel(
        (51865, 1280, 32),
        "10.12 13.17 16.11 16.12 16.13 17.15 17.16 18.4 18.11 18.19 19.11 21.2 21.3 22.3 22.9 "
        "22.12 23.5 23.7 23.13 25.5 26.1 26.12 27.15",
    ),
    "large-v1": StockModel((51865, 1280, 32), "9.19 11.2 11.4 11.17 22.7 22.11 22.17 23.2 23.15"),
    "large-v3": StockModel(
        (51866, 1280, 32), "7.0 10.17 12.18 13.12 16.1 17.14 19.11 21.4 24.1 25.6"
    ),
    "large-v3-turbo": StockModel((51866, 1280, 4), "2.4 2.11 3.3 3.6 3.11 3.14"),
}
_ALIASES = {"large": "large-v3", "turbo": "large-v3-turbo"}
DISTILLED_MODELS = (
    "distil-large-v2", "distil-medium.en", "distil-small.en", "distil-large-v3",
    "distil-large-v3.5",
)  # fmt: skip

# These publishers convert the original weights. Their suffixes name only a format or a precision.
_CONVERSION = re.compile(
    r"(?:mlx-community|systran|guillaumekln|mobiuslabsgmbh|dropbox-dash|deepdml|distil-whisper)/"
    r"(?:faster-)?(?P<distilled>distil-)?(?:whisper-)?(?P<size>.+?)"
    r"(?:-(?:mlx|ct2|asr|fp16|fp32|q\d|\dbit))*"
)


def stock_name(name: str) -> str | None:
    name = _ALIASES.get(name, name)
    return name if name in STOCK_MODELS else None


def hub_id(name: str) -> str:
    return "openai/whisper-large" if name == "large-v1" else f"openai/whisper-{name}"


def stock_name_of_hub_id(location: str) -> str | None:
    return next((name for name in STOCK_MODELS if hub_id(name) == location), None)


def original_name(name: str) -> str:
    """The stock name or hub id that a converted model was made from. Other names are unchanged."""
    original = stock_name_of_hub_id(name) or name
    if match := _CONVERSION.fullmatch(name.lower()):
        original = (match["distilled"] or "") + match["size"]
    if original in DISTILLED_MODELS:
        return f"distil-whisper/{original}"
    return stock_name(original) or name


def default_alignment_heads(dims: Dimensions, name: str = "") -> list[list[int]]:
    """Those of the stock model of this shape, else every head of the decoder's upper half.

    `name` tells large-v1 from large-v2.
    """
    shape = (dims.n_vocab, dims.n_text_state, dims.n_text_layer)
    matches = [stock for stock, model in STOCK_MODELS.items() if model.shape == shape]
    if matches and dims.text_heads.size == 64:
        named = [stock for stock in matches if stock in name]
        pairs = STOCK_MODELS[(named or matches)[0]].alignment_heads.split()
        return [[int(index) for index in pair.split(".")] for pair in pairs]
    layers = range(dims.n_text_layer // 2, dims.n_text_layer)
    return [[layer, head] for layer in layers for head in range(dims.n_text_head)]


def is_turbo(dims: Dimensions) -> bool:
    return (dims.n_vocab, dims.n_text_state, dims.n_text_layer) == STOCK_MODELS[
        _ALIASES["turbo"]
    ].shape
