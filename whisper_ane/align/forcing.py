"""Forcing a few words through the decoder, over a stretch of a recording."""

import math
from collections.abc import Sequence
from itertools import chain, islice
from statistics import fmean

import regex

from whisper_ane.audio import SAMPLE_RATE, WINDOW_SAMPLES
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.source import Source
from whisper_ane.common.control import Control
from whisper_ane.decoder.alignment import forced_logprobs
from whisper_ane.transcribe.engine import Engine
from whisper_ane.transcribe.results import Word
from whisper_ane.transcribe.window import Window
from whisper_ane.transcribe.words import word_spans

_MARGIN = SAMPLE_RATE // 10
_WORD = regex.compile(r"[\p{L}\p{N}](?:.*[\p{L}\p{N}\p{M}])?[.,;:!?。，]?")


class Forcer:
    """It lets go of audio that lies more than two windows before its latest call."""

    def __init__(self, engine: Engine, source: Source, language: str, control: Control) -> None:
        self._engine, self.control, self._duration = engine, control, source.duration
        self._earliest = 0  # sample
        self._audio = AudioBuffer(source.blocks(), control)
        self._start_tokens = engine.decoder.tokenizer.start_tokens(language, "transcribe")

    def time_words(self, texts: Sequence[str], start: float, end: float) -> list[Word] | None:
        """None if they, or the stretch, do not fit one window."""
        engine, control, decoder = self._engine, self.control, self._engine.decoder
        first = max(0, round(start * SAMPLE_RATE) - _MARGIN)
        stop = round(end * SAMPLE_RATE) + _MARGIN
        most = decoder.network.dims.n_text_ctx // 2
        if first < self._earliest or stop - first > WINDOW_SAMPLES or len(texts) > most:
            return None
        words = [decoder.tokenizer.encode(_as_heard(text)) for text in texts]
        tokens = [*chain(*words)]
        if len(tokens) > most:
            return None
        control.check()
        control.report("align", start, self._duration and max(start, self._duration))
        self._earliest = max(self._earliest, first - 2 * WINDOW_SAMPLES)
        self._audio.release(self._earliest)
        window = Window(first, self._audio.read(first, stop))
        if len(window.samples) < _MARGIN:
            return None
        encoded = engine.submit_window(window, control, short=True)()
        with control.timings.measure("words"):
            spans = word_spans(engine, window, encoded, self._start_tokens, words, control)
            logprobs = iter(forced_logprobs(decoder, encoded, self._start_tokens, tokens))
        return [
            Word(text, *span, math.exp(fmean(islice(logprobs, len(word)))))
            for text, word, span in zip(texts, words, spans, strict=True)
        ]


def _as_heard(text: str) -> str:
    """Whisper finds capitals unlikely even when it hears the word, and gives "♪" a time."""
    if word := _WORD.search(text):
        text = " " * text.startswith(" ") + word[0]
    return text.lower() if text.isupper() else text
