"""Word times against the references. Usage: word_times.py [starts] [align] [cues]"""

import argparse
import statistics
from itertools import pairwise
from typing import Any

import peers
from speech_set import Recording, print_table, recordings, same_words

import whisper_ane


def words_of(result: whisper_ane.Result) -> list[whisper_ane.Word]:
    return [word for segment in result.segments for word in segment.words]


def start_errors(model: whisper_ane.Model, items: list[Recording]) -> list[float]:
    errors = []
    for item in items:
        words = words_of(model.transcribe(item.path, language=item.language, word_timestamps=True))
        errors += [abs(w.start - item.words[at][0]) for w, at in same_words(words, item.words)]
    return errors


def starts(model: whisper_ane.Model) -> None:
    rows = []
    for name in ("timed", "meeting", "songs"):
        errors = start_errors(model, recordings(name))
        shares = (statistics.fmean(e <= limit + 1e-6 for e in errors) for limit in (0.05, 0.1, 0.3))
        rows.append([name, len(errors), *(f"{share:.0%}" for share in shares)])
    print_table(["Word starts", "Words", "Within 50 ms", "100 ms", "300 ms"], rows)


def share_in_place(result: whisper_ane.Result, utterances: list[Any]) -> float:
    """An utterance without times is one that was never spoken."""
    spans = [(start, end) for start, end, text in utterances for _ in text.split()]
    return statistics.fmean(
        span[0] <= (word.start + word.end) / 2 <= span[1]
        for word, span in zip(words_of(result), spans, strict=True)
        if span[0] is not None
    )


def align(model: whisper_ane.Model) -> None:
    items, rows = recordings("long"), []
    for item, other in pairwise([*items, items[0]]):
        whole, foreign = list(item.utterances), other.utterances[2][2]
        changed = [*whole[:3], *whole[4:8], (None, None, foreign), *whole[8:]]
        rows.append([f"{item.seconds:.0f} s"])
        for utterances, separator in ((whole, "\n"), (changed, "\n"), (changed, " ")):
            result = model.align(item.path, separator.join(u[2] for u in utterances), "en")
            expected = len(foreign.split()) if utterances is changed else 0
            share = share_in_place(result, utterances)
            rows[-1].append(f"{share:.1%}; {len(result.unspoken)} for {expected}")
    header = ["In place; reported as unspoken", "Whole script", "One left out, one added"]
    print_table([*header, "The same, as one line"], rows)


def cues(model: whisper_ane.Model) -> None:
    import srt

    rows = []
    for name in ("long", "conversation"):
        total = too_fast = with_room = 0
        for item in recordings(name):
            result = model.transcribe(item.path, language="en", word_timestamps=True)
            found = list(srt.parse(whisper_ane.render(result, "srt")))
            edges = [0, *(t.total_seconds() for c in found for t in (c.start, c.end)), item.seconds]
            for number, cue in enumerate(found):
                before, start, end, after = edges[2 * number : 2 * number + 4]
                is_fast = len(cue.content) > 20 * (end - start)
                too_fast += is_fast
                with_room += is_fast and (start - before) + (after - end) > 0.02
            total += len(found)
        rows.append([name, total, too_fast, with_room])
    print_table(["Set", "Cues", "Over 20 characters a second", "With free time beside"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (starts, align, cues)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="base")
    given = parser.parse_args()
    for chosen in given.parts:
        parts[chosen](whisper_ane.load_model(given.model, threads=peers.THREADS))
