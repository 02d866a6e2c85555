"""How likely the decoder finds changes to a text that it has given."""

import math
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Postfix, Prefix

from whisper_ane.decoder.decoding import BatchDecoder, Request
from whisper_ane.decoder.network import Network
from whisper_ane.kernels.numpy_form import log_sum_exp
from whisper_ane.kernels.operands import Floats

_LOGIT_ROWS = 64  # bounds the memory that probabilities take


class Edit(NamedTuple):
    """`tokens` in the place of those from `first` to `stop`."""

    first: int
    stop: int
    tokens: Sequence[int]

    @classmethod
    def between(cls, old: Sequence[int], new: Sequence[int]) -> "Edit":
        first = Prefix.similarity(old, new)
        kept = Postfix.similarity(old[first:], new[first:])
        return cls(first, len(old) - kept, new[first : len(new) - kept])


class Score(NamedTuple):
    gain: float  # nats by which the edited text is likelier than the text as it was
    logprobs: list[float]  # of the edit's tokens; empty if the window has no room for them


def score_edits(
    decoder: BatchDecoder,
    request: Request,
    tokens: Sequence[int],
    edits: Sequence[Edit],
    following: int,
) -> list[Score]:
    """Each edit is judged with that many tokens after it, or the end. All share two passes."""
    network, context = decoder.decoder.network, decoder.initial_tokens(request)
    text = [*tokens, decoder.tokenizer.special.end]
    room = network.dims.n_text_ctx - len(context) - following
    fitting = [edit for edit in edits if max(edit.stop, edit.first + len(edit.tokens)) <= room]
    scores = {}
    if fitting:
        olds = [range(edit.first, min(len(text), edit.stop + following)) for edit in fitting]
        news = [[*edit.tokens, *text[edit.stop : edit.stop + following]] for edit in fitting]
        places = sorted(set(chain(*olds)))
        known = [*context, *text[: places[-1]]]
        cache = network.new_cache([request.window], len(known) + sum(map(len, news)))
        states = network.forward([known], cache)[len(context) - 1 :][places]
        was = dict(zip(places, logprobs(network, states, [text[at] for at in places]), strict=True))

        decoder.control.check()
        cache.reorder([0] * len(fitting))
        rows = []
        for row, (edit, new) in enumerate(zip(fitting, news, strict=True)):
            last = len(context) + edit.first - 1  # it passes again, to give the edit's first state
            cache.truncate(row, last)
            rows.append([known[last], *new[:-1]])
        found = iter(logprobs(network, network.forward(rows, cache), [*chain(*news)]))
        for edit, old, new in zip(fitting, olds, news, strict=True):
            now = list(islice(found, len(new)))
            scores[id(edit)] = Score(sum(now) - sum(was[at] for at in old), now[: len(edit.tokens)])
    return [scores.get(id(edit), Score(-math.inf, [])) for edit in edits]


def logprobs(network: Network, states: Floats, tokens: Sequence[int]) -> list[float]:
    """How likely each state finds its token."""
    found: list[float] = []
    for first in range(0, len(tokens), _LOGIT_ROWS):
        part = tokens[first : first + _LOGIT_ROWS]
        logits = network.logits(states[first : first + len(part)])
        found += (logits[np.arange(len(part)), part] - log_sum_exp(logits)[:, 0]).tolist()
    return found
