"""The options that shape subtitles."""

from dataclasses import asdict, dataclass
from typing import Annotated, TypedDict

from whisper_ane.common.options import Number, Option, Switch, resolve


class LayoutOptions(TypedDict, total=False):
    max_line_width: Annotated[
        int | None,
        Option(None, Number(2, whole=True), "columns in a line, 42 by default; CJK takes two each"),
    ]
    max_line_count: Annotated[
        int | None,
        Option(None, Number(1, whole=True), "lines in a subtitle, 2 by default"),
    ]
    max_words_per_line: Annotated[
        int | None,
        Option(None, Number(1, whole=True), "words in a line, with one line by default"),
    ]
    highlight_words: Annotated[
        bool,
        Option(False, Switch(), "underline each word as it is spoken"),
    ]
    max_cps: Annotated[
        float | None,
        Option(20, Number(1), "columns a second that pauses are used to keep within"),
    ]


@dataclass(frozen=True)
class Layout:
    max_line_width: int | None = None
    max_line_count: int | None = None
    max_words_per_line: int | None = None
    highlight_words: bool = False
    max_cps: float | None = 20

    def __post_init__(self) -> None:
        vars(self).update(resolve(LayoutOptions, asdict(self)))

    @property
    def width(self) -> int:
        return self.max_line_width or 42

    @property
    def lines(self) -> int:
        return self.max_line_count or (1 if self.max_words_per_line else 2)
