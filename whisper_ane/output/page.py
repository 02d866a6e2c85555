"""One HTML file that plays a recording and follows it in the transcript."""

import base64
import html
import io
import logging
from pathlib import Path
from string import Template

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.source import Audio, Source
from whisper_ane.output.documents import title_of
from whisper_ane.output.paragraphs import Paragraph, make_paragraphs
from whisper_ane.transcribe.results import Result, Word
from whisper_ane.transcribe.retiming import whole_words

_TEMPLATE = Path(__file__).parents[1] / "assets" / "player.html"
_DOUBTFUL = 0.5  # a word's probability
_COLOURS = 6  # in the template
# Every browser plays MP3, and seeks exactly at a constant rate. An hour adds 19 MB to the page.
_BITS_PER_SECOND = 32_000

log = logging.getLogger(__name__)


def page(result: Result, audio: Audio | None) -> str:
    if audio is None:
        log.warning("The page has no recording in it, and will ask for one. Name it with --audio.")
    paragraphs = make_paragraphs(result.segments)
    people = list(dict.fromkeys(paragraph.who for paragraph in paragraphs))
    return Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        language=html.escape(result.language or ""),
        title=html.escape(title_of(result)),
        paragraphs="\n".join(_paragraph(p, people.index(p.who) % _COLOURS) for p in paragraphs),
        recording="" if audio is None else base64.b64encode(_mp3(audio)).decode(),
    )


def _paragraph(paragraph: Paragraph, colour: int) -> str:
    who = f'<b class="voice{colour}">{html.escape(paragraph.who)}</b> ' if paragraph.who else ""
    time = f'<button data-start="{paragraph.start:.2f}">{paragraph.time}</button>'
    words = "".join(_word(word) for segment in paragraph.segments for word in whole_words(segment))
    return f'<section><h2>{who}{time}</h2><p dir="auto">{words}</p></section>'


def _word(word: Word) -> str:
    attributes = f'data-start="{word.start:.2f}"'
    if word.probability < _DOUBTFUL:
        note = f"{word.probability:.0%} sure" if word.spoken else "not spoken"
        attributes += f' class="doubtful" title="{note}"'
    space = " " if word.word[:1].isspace() else ""
    return f"{space}<span {attributes}>{html.escape(word.word.strip())}</span>"


def _mp3(audio: Audio) -> bytes:
    import av

    file = io.BytesIO()
    with Source(audio) as source, av.open(file, "w", "mp3") as container:
        stream = container.add_stream("mp3", SAMPLE_RATE, layout="mono", bit_rate=_BITS_PER_SECOND)
        for block in filter(len, source.blocks()):
            frame = av.AudioFrame.from_ndarray(block.clip(-1, 1)[None], "fltp", "mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()
