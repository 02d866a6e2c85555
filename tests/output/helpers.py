import srt

from whisper_ane import Result, Segment, Word, render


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
