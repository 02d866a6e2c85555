"""Which heads time a model's words, and how far each of them lags behind the speech."""

from itertools import accumulate, chain

import numpy as np

from whisper_ane.audio.sample import SAMPLE_TEXT
from whisper_ane.bundle.description import Description
from whisper_ane.bundle.stock import STOCK_MODELS, default_alignment_heads
from whisper_ane.decoder.alignment import AlignmentHead, cross_attention, token_onsets
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Decoder
from whisper_ane.decoder.tokenizer import SECONDS_PER_TIMESTAMP

# When the sample clip's words start, as base and base.en hear it once their own lags are removed.
# Those lags were measured against TIMIT's word times.
_SAMPLE_ONSETS = (
    0.0, 0.06, 0.44, 0.79, 1.06, 1.17, 1.66, 1.85, 2.68, 2.97, 3.42, 3.6, 3.93, 4.13, 4.49, 4.6,
)  # fmt: skip
_LONGEST_LAG = 30  # frames
_MOST_HEADS = 10
_ERRATIC = 0.15  # seconds of mean error, once the lag is removed

# What `calibrate` finds, as layer, head and lag. It saves these models a window at first use.
_CALIBRATED = {
    "tiny": [(2, 2, 12), (3, 0, 4), (3, 2, 19), (3, 3, 10), (3, 4, 16), (3, 5, 8)],
    "base": [
        (3, 1, 3), (4, 2, 0), (4, 3, 3), (4, 7, 7), (5, 1, 4), (5, 2, 1), (5, 4, 5), (5, 6, 7),
    ],
    "base.en": [(3, 3, 3), (4, 7, 1), (5, 1, 1), (5, 5, 0), (5, 7, 4)],
    "small": [
        (5, 3, 0), (5, 9, 5), (8, 0, 7), (8, 4, 6), (8, 7, 4), (8, 8, 2), (9, 0, 5), (9, 7, 2),
        (9, 9, 2), (10, 5, 7),
    ],
    "large-v3-turbo": [(2, 4, 5), (2, 11, 0), (3, 3, 9), (3, 6, 4), (3, 11, 6), (3, 14, 9)],
}  # fmt: skip


def known_heads(description: Description) -> list[AlignmentHead] | None:
    """For a model in the table, or a fine-tune that kept its alignment heads."""
    dims = description.dimensions
    shape = (dims.n_vocab, dims.n_text_state, dims.n_text_layer)
    if sorted(description.alignment_heads) != default_alignment_heads(dims):
        return None
    for name, heads in _CALIBRATED.items():
        if STOCK_MODELS[name].shape == shape and dims.text_heads.size == 64:
            return [AlignmentHead(*head) for head in heads]
    return None


def calibrate(decoder: Decoder, sample: EncodedWindow) -> list[AlignmentHead]:
    """Times the sample clip with each of the model's alignment heads, and keeps the steady ones."""
    tokenizer = decoder.tokenizer
    language = next(iter(tokenizer.special.languages), "en")
    start_tokens = tokenizer.start_tokens(language, "transcribe")
    words = [tokenizer.encode_phrase(word) for word in SAMPLE_TEXT.split()]
    first_tokens = list(accumulate(map(len, words[:-1]), initial=0))
    heads = [AlignmentHead(layer, head, 0) for layer, head in decoder.description.alignment_heads]

    errors: dict[AlignmentHead, float] = {}
    for head, weights in cross_attention(decoder, sample, heads, start_tokens, [*chain(*words)]):
        onsets = np.array(token_onsets(weights, decoder.network.kernels))
        delays = onsets[first_tokens] - _SAMPLE_ONSETS
        lag = int(np.clip(round(np.median(delays) / SECONDS_PER_TIMESTAMP), 0, _LONGEST_LAG))
        errors[head._replace(lag=lag)] = float(np.abs(delays - lag * SECONDS_PER_TIMESTAMP).mean())
    best = sorted(errors, key=errors.__getitem__)[:_MOST_HEADS]
    return sorted([head for head in best if errors[head] < _ERRATIC] or best)
