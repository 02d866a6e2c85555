"""Text to tokens and back."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from whisper_ane.bundle.description import SpecialTokens
from whisper_ane.common.errors import OptionError

if TYPE_CHECKING:
    import tiktoken

SECONDS_PER_TIMESTAMP = 0.02

GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# What captions use for speakers and sounds, which nobody says aloud.
_CAPTION_MARKS = (
    *'"#()*+/:;<=>@[\\]^_`{|}~「」『』',
    *(mark * count for mark in "<>-()♪" for count in (2, 3)),
    *("-(", "-[", "('", '("', "[[", "]]", "{{", "}}"),
)
_STOPS = ".?!。？！"
_MUSIC_MARKS = "♩♪♫♬♭♮♯"


class Tokenizer:
    def __init__(self, vocabulary: Sequence[bytes], special: SpecialTokens) -> None:
        self.special = special
        self._pieces = vocabulary
        self._timestamps = special.timestamps

    @cached_property
    def _ranks(self) -> dict[bytes, int]:
        return dict(zip(self._pieces, range(self.special.end), strict=False))

    @cached_property
    def _encoding(self) -> "tiktoken.Encoding":
        import tiktoken

        # Some converters leave single bytes out, and tiktoken aborts on a byte that it lacks.
        ranks = {bytes([byte]): self.special.timestamps.stop + byte for byte in range(256)}
        return tiktoken.Encoding(
            "whisper", pat_str=GPT2_WORDS, mergeable_ranks=ranks | self._ranks, special_tokens={}
        )

    def encode(self, text: str) -> list[int]:
        """Text that spells a special token stays text."""
        return [token for token in self._encoding.encode_ordinary(text) if token < self.special.end]

    def encode_phrase(self, phrase: str | Sequence[int] | None) -> list[int]:
        """Text as it would follow other text, or tokens as they are."""
        if isinstance(phrase, str):
            return self.encode(f" {phrase.strip()}") if phrase.strip() else []
        return [] if phrase is None else [int(token) for token in phrase]

    def piece(self, token: int) -> bytes:
        """Empty for special tokens and timestamps."""
        is_control = self.special.end <= token <= self.special.no_timestamps
        if is_control or token in self._timestamps or token >= len(self._pieces):
            return b""
        return self._pieces[token]

    def decode(self, tokens: Iterable[int]) -> str:
        """Drops the bytes of an unfinished character."""
        return b"".join(map(self.piece, tokens)).decode(errors="ignore")

    def text_tokens(self, tokens: Iterable[int]) -> list[int]:
        return [token for token in tokens if self.piece(token)]

    def is_timestamp(self, token: int) -> bool:
        return token in self._timestamps

    def seconds(self, timestamp: int) -> float:
        return (timestamp - self.special.first_timestamp) * SECONDS_PER_TIMESTAMP

    def start_tokens(self, language: str, task: str) -> list[int]:
        special = self.special
        if not special.languages:
            return [special.start]
        return [special.start, self.language_token(language), getattr(special, task)]

    def language_token(self, language: str) -> int:
        if language not in self.special.languages:
            raise OptionError(f"This model does not know the language {language}. Try large-v3.")
        return self.special.languages[language]

    @cached_property
    def blank(self) -> int:
        return self._ranks.get(b" ", self.special.end)

    @cached_property
    def stops(self) -> set[int]:
        """The tokens that end a sentence."""
        spellings = (mark.encode() for mark in _STOPS)
        return {self._ranks[spelling] for spelling in spellings if spelling in self._ranks}

    @cached_property
    def caption_tokens(self) -> set[int]:
        spellings = [(gap + mark).encode() for mark in _CAPTION_MARKS for gap in ("", " ")]
        spellings += [b" -", b" '"]  # fine inside a word, but not to begin one
        for note in ((gap + mark).encode() for mark in _MUSIC_MARKS for gap in ("", " ")):
            starts = (note[:length] for length in range(len(note), 1, -1))
            spellings.append(next((start for start in starts if start in self._ranks), note))
        return {self._ranks[spelling] for spelling in spellings if spelling in self._ranks}

    def split_words(self, tokens: Sequence[int], spaced: bool) -> list[list[int]]:
        """Groups text tokens into words and punctuation marks, never splitting a character."""
        units: list[list[int]] = []
        for token in tokens:
            if units and self.piece(token)[0] & 0xC0 == 0x80:  # a UTF-8 continuation byte
                units[-1].append(token)
            else:
                units.append([token])
        words: list[list[int]] = []
        for unit in units:
            text = self.decode(unit)
            is_mark = len(text) == 1 and text.isascii() and not text.isalnum()
            if spaced and words and not text.startswith(" ") and not is_mark:
                words[-1] += unit
            else:
                words.append(unit)
        return words
