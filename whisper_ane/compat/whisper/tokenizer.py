"""`whisper.tokenizer`. The vocabulary comes from a stock model at hand, or else from the hub."""

import functools
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from whisper_ane.bundle import store
from whisper_ane.bundle.description import (
    ENGLISH_ONLY_SIZE,
    MULTILINGUAL_SIZE,
    TIMESTAMP_COUNT,
    SpecialTokens,
)
from whisper_ane.bundle.languages import CODES, LANGUAGES, WITHOUT_SPACES, language_code
from whisper_ane.bundle.stock import STOCK_MODELS
from whisper_ane.common.control import Control
from whisper_ane.common.errors import OptionError
from whisper_ane.compat.adapting import familiar_errors
from whisper_ane.decoder import tokenizer as native
from whisper_ane.kernels import Kernels

TO_LANGUAGE_CODE = CODES

__all__ = ["LANGUAGES", "TO_LANGUAGE_CODE", "Tokenizer", "get_tokenizer"]

_TASKS = ("translate", "transcribe")
_CONTROLS = (*_TASKS, "startoflm", "startofprev", "nospeech", "notimestamps")


class Tokenizer:
    """Made by `get_tokenizer`."""

    def __init__(
        self, multilingual: bool, num_languages: int, language: str | None, task: str | None
    ) -> None:
        import tiktoken

        self.num_languages, self.language, self.task = num_languages, language, task
        size = MULTILINGUAL_SIZE if multilingual else ENGLISH_ONLY_SIZE
        special = SpecialTokens.stock(size)
        vocabulary = _vocabulary(multilingual)[: special.end]
        self._native = native.Tokenizer(vocabulary, special)

        self.all_language_codes = tuple(LANGUAGES)[:num_languages]
        times = [f"{step * native.SECONDS_PER_TIMESTAMP:.2f}" for step in range(TIMESTAMP_COUNT)]
        names = ["endoftext", "startoftranscript", *self.all_language_codes, *_CONTROLS, *times]
        tokens = {name: token for token, name in enumerate(names, special.end)}
        self.special_tokens = {f"<|{name}|>": token for name, token in tokens.items()}
        self.encoding = tiktoken.Encoding(
            "multilingual" if multilingual else "gpt2",
            pat_str=native.GPT2_WORDS,
            mergeable_ranks={piece: token for token, piece in enumerate(vocabulary)},
            special_tokens=self.special_tokens,
        )

        self.eot, self.sot = tokens["endoftext"], tokens["startoftranscript"]
        self.translate, self.transcribe = tokens["translate"], tokens["transcribe"]
        self.sot_lm, self.sot_prev = tokens["startoflm"], tokens["startofprev"]
        self.no_speech, self.no_timestamps = tokens["nospeech"], tokens["notimestamps"]
        self.timestamp_begin = tokens["0.00"]
        self.all_language_tokens = tuple(tokens[code] for code in self.all_language_codes)
        self.sot_sequence = (self.sot, *(tokens[name] for name in (language, task) if name))
        self.sot_sequence_including_notimestamps = (*self.sot_sequence, self.no_timestamps)
        self.non_speech_tokens = tuple(sorted(self._native.caption_tokens))

    @property
    def language_token(self) -> int:
        if self.language is None:
            raise OptionError("An English-only tokenizer has no language token.")
        return self.to_language_token(self.language)

    def to_language_token(self, language: str) -> int:
        return self.special_tokens[f"<|{language}|>"]

    def encode(self, text: str, **kwargs: Any) -> list[int]:
        return self.encoding.encode(text, **kwargs)

    def decode(self, token_ids: Iterable[int], **kwargs: Any) -> str:
        return self.encoding.decode([t for t in token_ids if t < self.timestamp_begin], **kwargs)

    def decode_with_timestamps(self, token_ids: Iterable[int], **kwargs: Any) -> str:
        return self.encoding.decode(list(token_ids), **kwargs)

    def split_to_word_tokens(self, tokens: Sequence[int]) -> tuple[list[str], list[list[int]]]:
        return self._split(tokens, spaced=self.language not in WITHOUT_SPACES)

    def split_tokens_on_unicode(self, tokens: Sequence[int]) -> tuple[list[str], list[list[int]]]:
        return self._split(tokens, spaced=False)

    def split_tokens_on_spaces(self, tokens: Sequence[int]) -> tuple[list[str], list[list[int]]]:
        return self._split(tokens, spaced=True)

    def _split(self, tokens: Sequence[int], spaced: bool) -> tuple[list[str], list[list[int]]]:
        groups: list[list[int]] = []
        for is_text, run in groupby(tokens, lambda token: bool(self._native.piece(token))):
            own = list(run)
            groups += self._native.split_words(own, spaced) if is_text else [[t] for t in own]
        return [self.decode_with_timestamps(group) for group in groups], groups


@functools.cache
def get_tokenizer(
    multilingual: bool,
    *,
    num_languages: int = 99,
    language: str | None = None,
    task: str | None = None,
) -> Tokenizer:
    code = language_code(language or "en")
    if not multilingual:
        return Tokenizer(False, num_languages, None, None)
    if code not in tuple(LANGUAGES)[:num_languages]:
        raise OptionError(f"{code} is not among the first {num_languages} languages. Ask for 100.")
    return Tokenizer(True, num_languages, code, task if task in _TASKS else "transcribe")


@functools.cache
def _vocabulary(multilingual: bool) -> list[bytes]:
    names = [name for name in STOCK_MODELS if name.endswith(".en") != multilingual]
    with familiar_errors():
        if path := next(filter(None, map(store.find, names)), None):
            return store.open_bundle(path).decoder_weights(Kernels()).file.vocabulary
        from whisper_ane.generator.hub import Repository
        from whisper_ane.generator.readers.tokens import read_tokens
        from whisper_ane.generator.sources import Source

        name = "base" if multilingual else "base.en"
        files = Repository(Source.parse(name), Control())
        return read_tokens([files], STOCK_MODELS[name].shape[0], multilingual)[0]
