"""Live audio as utterances, each guessed at while it grows and decoded for good at its pause."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from whisper_ane.audio import SAMPLE_RATE, WINDOW_SAMPLES
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.silero import CHUNK
from whisper_ane.audio.vad import SpeechDetector
from whisper_ane.bundle.languages import WITHOUT_SPACES
from whisper_ane.common.control import Control
from whisper_ane.kernels.operands import Floats
from whisper_ane.transcribe.context import Context, State
from whisper_ane.transcribe.engine import Engine
from whisper_ane.transcribe.options import WindowOptions, temperatures
from whisper_ane.transcribe.planners import MARGIN, QUIET, SPEECH, Window, chunks
from whisper_ane.transcribe.results import Update
from whisper_ane.transcribe.retries import decode_with_retries

# The longer an utterance gets, the shorter the pause that ends it.
_ENDING_PAUSES = [
    (chunks(length), chunks(pause)) for length, pause in ((0, 0.7), (12, 0.35), (24, 0.1))
]
_LONGEST = WINDOW_SAMPLES // CHUNK
_GUESS_EVERY = chunks(0.5)
_HELD_BACK_WORDS = 2  # the newest words change most, even when two guesses agree on them
_ENOUGH_TO_DETECT = 3.0  # seconds of speech


class Dictation:
    def __init__(self, engine: Engine, options: WindowOptions, control: Control) -> None:
        self._engine, self._control = engine, control
        self._options = {**options, "without_timestamps": True}
        self._guess_options = {**self._options, "temperature": temperatures(options)[:1]}
        self._context = Context(engine.decoder, self._options, control, State(), conditioned=True)
        self._detector = SpeechDetector(engine.silero)
        self._start = 0  # of the samples that are held
        self._samples, self._speech = NOTHING, NOTHING
        self._seen = self._quiet = self._guessed_at = 0  # chunks
        self._speaking = False
        self._committed: list[int] = []
        self._guess: list[int] = []  # what follows the committed tokens
        self._language: str | None = None

    def hear(self, samples: Floats) -> Iterator[Update]:
        """Takes more audio, and finishes each utterance that ends in it."""
        self._samples = np.concatenate([self._samples, samples])
        self._speech = np.concatenate([self._speech, self._detector(samples)])
        while self._seen < len(self._speech):
            probability = self._speech[self._seen]
            self._seen += 1
            self._speaking |= probability > SPEECH
            self._quiet = self._quiet + 1 if probability < QUIET else 0
            if not self._speaking:
                self._drop(max(0, self._seen - MARGIN))
            elif self._seen >= _LONGEST or any(
                self._seen >= length and self._quiet >= pause for length, pause in _ENDING_PAUSES
            ):
                yield self._end_utterance()

    def finish(self) -> Iterator[Update]:
        yield from self.hear(np.zeros(-len(self._samples) % CHUNK, np.float32))
        if self._speaking:
            yield self._end_utterance()

    def guess(self) -> Update | None:
        """Commits the words on which this guess and the last agree."""
        if not self._speaking or self._seen - self._guessed_at < _GUESS_EVERY:
            return None
        self._guessed_at, before = self._seen, self._guess
        window = self._window()
        self._guess, language, _ = self._decode(window, self._guess_options)
        tokenizer = self._context.decoding.tokenizer
        words = tokenizer.split_words(self._guess, language not in WITHOUT_SPACES)
        agreed: list[int] = []
        is_known = self._context.state.language and not self._options["multilingual"]
        if is_known or window.speech_seconds() >= _ENOUGH_TO_DETECT:
            for word in words[:-_HELD_BACK_WORDS]:
                if before[len(agreed) : len(agreed) + len(word)] != word:
                    break
                agreed += word
        if agreed:
            self._language = language
        self._committed += agreed
        self._guess = self._guess[len(agreed) :]
        return Update(
            tokenizer.decode(agreed), tokenizer.decode(self._guess), window.stop / SAMPLE_RATE
        )

    def _end_utterance(self) -> Update:
        window = self._window()
        tokens, language, temperature = self._decode(window, self._options)
        if said := self._committed + tokens:
            state = self._context.state
            known = state.language
            self._context.remember(said, language, temperature)
            if window.speech_seconds() < _ENOUGH_TO_DETECT:
                state.language = known  # too little to settle the rest of the stream on
        # The pause's end stays, as the next utterance's margin.
        self._drop(self._seen - min(self._quiet // 2, MARGIN))
        self._speaking, self._guessed_at, self._language = False, self._seen, None
        self._committed, self._guess = [], []
        text = self._context.decoding.tokenizer.decode(tokens)
        return Update(text, "", window.stop / SAMPLE_RATE, is_utterance_end=True)

    def _window(self) -> Window:
        return Window(self._start, self._samples[: self._seen * CHUNK], self._speech[: self._seen])

    def _decode(self, window: Window, options: WindowOptions) -> tuple[list[int], str, float]:
        """The text after what is committed, its language, and the temperature that it took."""
        decoding = self._context.decoding
        encoded = self._engine.submit_window(window, self._control)()
        request = self._context.request(window, encoded)
        prefix = [*request.prefix, *self._committed]
        room = max(0, decoding.room_beside_hotwords() - len(prefix))
        request = replace(
            request,
            language=self._language or request.language,
            prompt=request.prompt[::-1][:room][::-1],
            prefix=prefix,
            draft=self._guess,
        )
        (result,) = decode_with_retries(decoding, options, [window], [request])
        if result is None:
            return [], request.language, 0.0
        return decoding.tokenizer.text_tokens(result.tokens), result.language, result.temperature

    def _drop(self, count: int) -> None:
        self._start += count * CHUNK
        self._samples, self._speech = self._samples[count * CHUNK :], self._speech[count:]
        self._seen -= count
        self._guessed_at = min(self._guessed_at, self._seen)
