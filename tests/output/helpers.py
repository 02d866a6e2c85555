import base64
import io
import zipfile

import srt

from whisper_ane import Result, Segment, Word, load_audio, render
from whisper_ane.output import FORMATS
from whisper_ane.text.words import is_unspaced, split_words


def segment(text, start, end, words=None, speaker=None):
    made = Segment(0, 0, start, end, text, [], 0, 0, 1, 0)
    if words is not None:
        made["words"] = words
    if speaker is not None:
        made["speaker"] = speaker
    return made


def spoken(text, pace=0.3):
    """A word per `pace` seconds, where | is a pause of two."""
    words, now = [], 0.0
    for word in text.split():
        words += [] if word == "|" else [Word(f" {word}", now, now + pace, 1)]
        now += 2 if word == "|" else pace
    return Result([segment("".join(word.word for word in words), 0, now, words)], "en", now)


def cues(result, **layout):
    return [
        (c.start.total_seconds(), c.end.total_seconds(), c.content)
        for c in srt.parse(render(result, "srt", **layout))
    ]


def cue_texts(result, **layout):
    return [text for *_, text in cues(result, **layout)]


def starts(result):
    return {word.word.strip(): round(word.start, 3) for s in result.segments for word in s.words}


def talk(*said, language="en"):
    """A segment for each text, or (speaker, text), with half a second to a word and no pauses."""
    segments, now = [], 0.0
    for each in said:
        speaker, text = each if isinstance(each, tuple) else (None, each)
        texts = split_words(text if is_unspaced(text) else f" {text}")
        words = [Word(word, now + at / 2, now + at / 2 + 0.5, 1) for at, word in enumerate(texts)]
        segments.append(segment("".join(texts), now, words[-1].end, words, speaker))
        now = words[-1].end
    return Result(segments, language, now)


def everything_in(result):
    """The text of every format."""
    with zipfile.ZipFile(io.BytesIO(render(result, "docx"))) as document:
        parts = [document.read(name) for name in ("word/document.xml", "docProps/core.xml")]
    return "".join([*(render(result, name) for name in FORMATS), *map(bytes.decode, parts)])


def sound_of(page):
    data = base64.b64decode(page.partition('id="recording">')[2].partition("<")[0])
    return load_audio(data) if data else None
