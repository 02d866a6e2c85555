"""Whether a pause ended a sentence. Whisper ends nearly any window with a full stop."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.kernels.numpy_form import softmax
from whisper_ane.kernels.operands import Floats
from whisper_ane.live import thresholds
from whisper_ane.text.fitting import capitalized, lowered, parts_of
from whisper_ane.text.words import ends_sentence, is_unspaced
from whisper_ane.transcribe.engine import Pipeline
from whisper_ane.transcribe.results import Word
from whisper_ane.transcribe.window import Window


class Phrase(NamedTuple):
    """Some words beside a pause, and their sound."""

    words: list[str]
    samples: Floats


class Joint(NamedTuple):
    """How the text goes on over a pause."""

    mark: str
    word: str  # the first after it, with or without a capital


def phrase_before(window: Window, words: Sequence[Word]) -> Phrase:
    earliest = max(window.offset, words[-1].end - thresholds.BEFORE_PAUSE)
    return _phrase(window, [word for word in words[:-1] if word.start >= earliest] + [words[-1]])


def phrase_after(window: Window, words: Sequence[Word]) -> Phrase:
    return _phrase(window, words[: thresholds.WORDS_AFTER_PAUSE + 2])


def _phrase(window: Window, words: Sequence[Word]) -> Phrase:
    edges = words[0].start - thresholds.KEPT_PAUSE, words[-1].end + thresholds.KEPT_PAUSE
    first, stop = (max(0, round((edge - window.offset) * SAMPLE_RATE)) for edge in edges)
    return Phrase([word.word for word in words], window.samples[first:stop][: 8 * SAMPLE_RATE])


def join(
    before: Phrase,
    heard_mark: str,
    after: Phrase,
    language: str,
    pipeline: Pipeline,
    control: Control,
) -> Joint:
    """The likeliest way to write the two phrases, had there been no pause between them."""
    scores = joint_scores(before, heard_mark, after, language, pipeline, control)
    is_heard = ends_sentence(heard_mark) and not heard_mark.endswith(("..", "…"))
    lead = thresholds.END_LEAD_IF_HEARD if is_heard else thresholds.END_LEAD
    return max(scores, key=lambda joint: scores[joint] - lead * ends_sentence(joint.mark))


def joint_scores(
    before: Phrase,
    heard_mark: str,
    after: Phrase,
    language: str,
    pipeline: Pipeline,
    control: Control,
) -> dict[Joint, float]:
    text = "".join(before.words)
    text = text.removesuffix(parts_of(text).marks)
    stop, comma = (
        ("。", "、" if language == "ja" else "，") if is_unspaced(text[-1:]) else (".", ",")
    )
    if heard_mark.endswith(tuple("?!？！؟।")):
        stop = heard_mark
    lead, core, marks = parts_of(after.words[0])
    upper, lower = (lead + each + marks for each in (capitalized(core), lowered(core)))
    joints = [Joint(mark, word) for mark in ("", comma) for word in (lower, after.words[0])]
    joints = list(dict.fromkeys([Joint(stop, upper), *joints]))

    window = Window(0, np.concatenate([before.samples, after.samples]))
    encoded = pipeline.engine.submit_window(window, control, pipeline.options["short_windows"])()
    tokenizer, rest = pipeline.tokenizer, "".join(after.words[1 : thresholds.WORDS_AFTER_PAUSE])
    start = tokenizer.start_tokens(language, pipeline.decoder.task)
    start += [tokenizer.special.no_timestamps, *tokenizer.encode(text)]
    rest = rest.removesuffix(parts_of(rest).marks)
    endings = [tokenizer.encode("".join(joint) + rest) for joint in joints]
    return dict(zip(joints, _logprobs(pipeline, encoded, start, endings), strict=True))


def _logprobs(
    pipeline: Pipeline, window: EncodedWindow, start: list[int], endings: Sequence[list[int]]
) -> list[float]:
    """Of each ending, after the same start."""
    network = pipeline.engine.decoder.network
    cache = network.new_cache([window], len(start) + sum(map(len, endings)))
    network.forward([start[:-1]], cache)
    cache.reorder([0] * len(endings))
    states = network.forward([[start[-1], *ending[:-1]] for ending in endings], cache)
    tokens = np.concatenate(endings)
    chances = softmax(network.logits(states))[np.arange(len(tokens)), tokens]
    firsts = np.cumsum([0, *map(len, endings[:-1])])
    return np.add.reduceat(np.log(chances + 1e-30), firsts).tolist()
