from whisper_ane import Result, Segment, Turn, Word

LINES = [
    ("SPEAKER_00", "When did the train leave?"),
    ("SPEAKER_01", "At heaven, from Pattington."),
    ("SPEAKER_01", "Was it full? Yes."),
    ("SPEAKER_00", "Thank you."),
]
DOUBTFUL = ("heaven,", "Pattington.")


def interview(lines=LINES):
    """A word every 0.25 s, and 0.25 s between lines. Each turn is 0.05 s wider than its line."""
    segments, clock = [], 0.25
    for number, (speaker, text) in enumerate(lines):
        words = []
        for each in text.split():
            words.append(Word(f" {each}", clock, clock + 0.25, 0.2 if each in DOUBTFUL else 0.9))
            words[-1]["speaker"], clock = speaker, clock + 0.25
        segment = Segment(number, 0, words[0].start, clock, f" {text}", [1], 0.0, -0.1, 1.0, 0.0)
        segment.update(words=words, speaker=speaker)
        segments.append(segment)
        clock += 0.25
    turns = [Turn(each.start - 0.05, each.end + 0.05, each.speaker) for each in segments]
    return Result(segments, "en", clock, turns=turns)


def lines_of(result):
    return [(segment.who, segment.text.strip()) for segment in result.segments]


def times_of(result):
    return [(w.word.strip(), w.start, w.end) for each in result.segments for w in each.words]
