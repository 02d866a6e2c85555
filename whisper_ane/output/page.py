"""One HTML file that plays a recording and follows it in the transcript."""

import base64
import html
import logging
import re
from pathlib import Path
from string import Template
from typing import Literal

from whisper_ane.audio.source import Audio
from whisper_ane.common.errors import Keyword
from whisper_ane.output.edits import with_edits
from whisper_ane.output.paragraphs import Paragraph, make_paragraphs, talk_shares, title_of
from whisper_ane.output.playback import find_recording, mp3
from whisper_ane.text.words import is_right_to_left
from whisper_ane.transcribe.results import Result, Segment, Word
from whisper_ane.transcribe.retiming import whole_words

DOUBTFUL = 0.5  # a word's probability
_ASSETS = Path(__file__).parents[1] / "assets"
_COLOURS = 6  # in the style sheet
_MOST_HOURS = 24  # of sound; a little more is a longer string than Chrome can hold

log = logging.getLogger(__name__)


def page(result: Result, audio: Audio | Literal[False] | None) -> str:
    return _page(result, "" if audio is False else base64.b64encode(_sound(result, audio)).decode())


def with_recording_of(old_page: str, result: Result) -> str:
    """A page with an earlier page's sound, for an edit that changes nothing of what is silent."""
    found = re.search(r'<script type="text/plain" id="recording">([\w+/=]*)<', old_page)
    return _page(with_edits(result), found[1] if found else "")


def _page(result: Result, recording: str) -> str:
    paragraphs, shares = make_paragraphs(result.segments, result.language), talk_shares(result)
    people = dict.fromkeys([*(each.who for each in paragraphs), *(who for who, _ in shares)])
    names = {
        who: f'<b class="voice{number % _COLOURS}" dir="auto">{html.escape(who)}</b> ' * bool(who)
        for number, who in enumerate(people)
    }
    talk = "".join(f'<li>{names[who]}<bdi dir="ltr">{share}</bdi></li>' for who, share in shares)
    return Template((_ASSETS / "player.html").read_text(encoding="utf-8")).substitute(
        style=(_ASSETS / "player.css").read_text(encoding="utf-8"),
        language=html.escape(result.language or ""),
        direction="rtl" if is_right_to_left(result.text) else "ltr",
        title=html.escape(title_of(result)),
        talk=f'<ul class="talk"><li lang="en">Talk time</li>{talk}</ul>' if talk else "",
        paragraphs="\n".join(_paragraph(each, names[each.who]) for each in paragraphs),
        recording=recording,
    )


def _sound(result: Result, audio: Audio | None) -> bytes:
    if result.duration > _MOST_HOURS * 3600:
        log.warning("A page holds at most %d hours of sound, so this one has none.", _MOST_HOURS)
        return b""
    if audio is not None:
        return mp3(result, audio)
    if found := find_recording(result):
        return mp3(result, found, is_asked_for=False)
    log.warning(
        "The page has no sound: no file was found that is known to be the recording. "
        "Name it with %s.",
        Keyword("audio"),
    )
    return b""


def _paragraph(paragraph: Paragraph, name: str) -> str:
    time = f'<button data-start="{paragraph.start:.2f}">{paragraph.time}</button>'
    words = "".join(map(_words, paragraph.segments)).strip().replace("\n", "<br>")
    direction = "rtl" if paragraph.is_right_to_left else "ltr"
    attributes = f'lang="{html.escape(paragraph.language or "")}" dir="{direction}"'
    return f"<section {attributes}><h2>{name}{time}</h2><p>{words}</p></section>"


def _words(segment: Segment) -> str:
    words = "".join(map(_word, whole_words(segment))) + segment.text[len(segment.text.rstrip()) :]
    return words if "dictated" in segment else words.replace("\n", " ")


def _word(word: Word) -> str:
    text, attributes = word["word"], f'data-start="{word["start"]:.2f}"'
    if word["probability"] < DOUBTFUL:
        note = f"{word.probability:.0%} sure" if word.spoken else "not spoken"
        attributes += f' class="doubtful" title="{note}"'
    space = text[: len(text) - len(text.lstrip())]
    return f"{space}<span {attributes}>{html.escape(text.strip())}</span>"
