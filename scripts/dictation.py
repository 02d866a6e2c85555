"""How well dictation can be pasted. Usage: dictation.py [PART...] [--model base]

The parts are numbers, pauses, fragments, fillers, clean and speed. Only the last is timed.
"""

import argparse
import random
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
import peers
from live import updates_of
from speech_set import Recording, error_rate, print_table, recordings

from whisper_ane import Model, Word, load_audio, load_model
from whisper_ane.common.options import resolve
from whisper_ane.text.words import ends_sentence, spelling
from whisper_ane.transcribe.typed import TextOptions, typed_segments

RATE, CLIPS = 16_000, 50
DIGITS = "zero one two three four five six seven eight nine"
PASTABLE = re.compile(r"(\d+|(\d{3}[- ])?\d{3}[- ]\d{4})\.?")
FILLER = re.compile(r"(?i)(?<![\w-])u+[hm]+(?![\w-])")


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({100 * count / total:.0f}%)"


def both_texts(model: Model, item: Recording) -> tuple[str, str]:
    """Without and with `dictation=True`. It changes nothing in the search, so one serves both."""
    result, options = (
        model.transcribe(item.path, language="en"),
        resolve(TextOptions, {"dictation": True}),
    )
    typed = typed_segments(result.segments, options, model.tokenizer, lambda: "en")
    return result.text, "".join(segment.text for segment in typed)


def numbers(model: Model) -> None:
    items = [item for item in recordings("numbers") if item.kind in ("zip code", "phone number")]
    rows, texts = [], [both_texts(model, item) for item in items]
    for dictation in (False, True):
        count = 0
        for item, both in zip(items, texts, strict=True):
            text = both[dictation].strip()
            wanted = "".join(
                str(DIGITS.split().index(word)) for word in item.text.replace("oh", "zero").split()
            )
            count += bool(PASTABLE.fullmatch(text)) and re.sub(r"\D", "", text) == wanted
        rows.append([f"dictation={dictation}", share(count, len(items))])
    print_table(["Zip codes and phone numbers", "Can be pasted"], rows)


@cache
def timed_words(model: Model, path: str) -> list[Word]:
    result = model.transcribe(path, language="en", word_timestamps=True)
    return [word for segment in result.segments for word in segment.words]


def mid_sentence_cuts(model: Model) -> Iterator[tuple[Recording, list[Word], list[int]]]:
    """Clips with their words, and the words that follow another with no mark between them."""
    items = recordings("clean")
    for item in random.Random(0).sample(items, len(items)):
        words = timed_words(model, item.path)
        cuts = [
            at
            for at in range(2, len(words) - 1)
            if words[at - 1].word[-1].isalpha() and words[at].word.startswith(" ")
        ]
        if cuts:
            yield item, words, cuts


def sample_at(words: Sequence[Word], cut: int) -> int:
    return round((words[cut - 1].end + words[cut].start) / 2 * RATE)


def live_words(model: Model, audio: Any) -> list[Word]:
    """With each mark that came late put back on its word."""
    words: list[Word] = []
    for update in updates_of(model, audio, guess_seconds=2, language="en", dictation=True):
        for word in update.words:
            if words and not spelling(word.word):
                words[-1].word += word.word
            else:
                words.append(word)
    return words


def sentence_ends(words: Sequence[Word]) -> list[int]:
    return [at for at, word in enumerate(words) if ends_sentence(word.word)]


def pauses(model: Model) -> None:
    false_ends = kept = total = 0
    choose = random.Random(1).choice
    for item, words, cuts in islice(mid_sentence_cuts(model), CLIPS):
        audio, at = load_audio(item.path), sample_at(words, choose(cuts))
        audio = np.concatenate([audio[:at], np.zeros(3 * RATE // 2, np.float32), audio[at:]])
        before = [word for word in live_words(model, audio) if word.start < at / RATE + 0.5]
        false_ends += len(before) - 1 in sentence_ends(before)

    for item in recordings("long"):
        whole, heard = timed_words(model, item.path), live_words(model, load_audio(item.path))
        # An end is real if the corpus ends an utterance there, and the whole file's text agrees.
        edges = [end for _, end, _ in item.utterances]
        ends = [whole[at].end for at in sentence_ends(whole)]
        ends = [end for end in ends if any(-0.3 < edge - end < 1.2 for edge in edges)]
        marked = [heard[at].end for at in sentence_ends(heard)]
        kept += sum(any(abs(end - each) < 0.6 for each in marked) for end in ends)
        total += len(ends)
    print_table(
        ["Pauses that became a sentence end", "Real sentence ends that are marked"],
        [[share(false_ends, CLIPS), share(kept, total)]],
    )


def fragments(model: Model) -> None:
    """Three to six words with no mark beside or between them. The clip's text is the truth."""
    fitting = echoes = total = 0
    choose = random.Random(2).choice
    for item, words, cuts in mid_sentence_cuts(model):
        spans = [(a, b) for a in cuts for b in range(a + 3, a + 7) if {*range(a, b + 1)} <= {*cuts}]
        if not spans:
            continue
        first, stop = choose(spans)
        before, said, after = (
            "".join(w.word for w in part)
            for part in (words[:first], words[first:stop], words[stop:])
        )
        audio = load_audio(item.path)[sample_at(words, first) : sample_at(words, stop)]
        around: dict[str, Any] = {
            "text_before": before.lstrip() + " " * (total % 2),
            "text_after": after,
        }
        text = model.transcribe(audio, language="en", **around).text
        wanted = said.lstrip() if total % 2 else said
        shapes = [
            (each[:1] == " ", each.lstrip()[:1].isupper(), each[-1:].isalnum())
            for each in (text, wanted)
        ]
        fits = shapes[0] == shapes[1] and not re.search(r"[.,;:!?](?!\d)", text)
        sides = [list(map(spelling, each.split())) for each in (text, said, before, after)]
        echo = any(
            SequenceMatcher(None, sides[0], side).find_longest_match().size
            > max(1, SequenceMatcher(None, sides[1], side).find_longest_match().size + 1)
            for side in sides[2:]
        )
        if echo or not fits:
            print(f"{before[-30:]!r} {text!r} {after[:30]!r}; said: {said!r}")
        fitting, echoes, total = fitting + fits, echoes + echo, total + 1
        if total == CLIPS:
            break
    print_table(
        ["Fragments that fit", "That repeat the text around"], [[share(fitting, total), echoes]]
    )


def fillers(model: Model) -> None:
    counts: Counter[str] = Counter()
    for item in recordings("calls", "consultations"):
        plain, typed = both_texts(model, item)
        counts.update(heard=len(FILLER.findall(plain)), left=len(FILLER.findall(typed)))
        old, new = (
            [*filter(None, map(spelling, FILLER.sub("", text).split()))] for text in (plain, typed)
        )
        for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            if kind != "equal":
                print(f"{' '.join(old[a:b])!r} became {' '.join(new[c:d])!r}")
                is_kept = re.search(r"\d", "".join(new[c:d])) or "".join(old[a:b]) in "".join(
                    new[c:d]
                )
                counts["lost"] += 0 if is_kept else b - a
    print_table(
        ["Fillers heard", "Left", "Other words lost"],
        [[counts[key] for key in ("heard", "left", "lost")]],
    )


def clean(model: Model) -> None:
    items, rows = recordings("clean"), []
    both = [both_texts(model, item) for item in items]
    for on in (False, True):
        texts = [each[on] for each in both]
        rows.append([f"dictation={on}", f"{error_rate(items, texts):.2f}"])
    print_table(["clean", "Word error rate"], rows)


def speed(model: Model) -> None:
    """Short clips, each way in turn. One stream hears them all, and is flushed after each."""
    before = "Thanks for your note of last week. I showed it to Ana Skutsch, and she told me that "
    ways: dict[str, dict[str, Any]] = {
        "plain": {},
        "dictation": {"dictation": True},
        "text_before and text_after": {"text_before": before, "text_after": " when Dov came."},
        "replacements": {"replacements": {f"word {n}": str(n) for n in range(100)}},
    }
    clips = [load_audio(item.path) for item in recordings("clean") if item.seconds < 5][:20]
    seconds: dict[str, list[float]] = {name: [] for name in [*ways, "text after flush()"]}
    with model.stream(language="en", dictation=True) as live:
        updates = iter(live)

        def flush() -> None:
            live.flush()
            next(update for update in updates if update.is_flush)

        def measure(name: str, work: Callable[[], object]) -> None:
            began = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - began)

        for clip in clips * 2:
            for name, options in ways.items():
                measure(name, partial(model.transcribe, clip, language="en", **options))
            for start in range(0, len(clip), RATE // 2):
                live.feed(clip[start : start + RATE // 2])
                while live.backlog:
                    time.sleep(0.002)
            measure("text after flush()", flush)
    ratios = {
        name: statistics.median(np.divide(own, seconds["plain"])) for name, own in seconds.items()
    }
    print_table(
        ["Short clips", "Time, against a plain transcribe"],
        [[name, f"{ratio:.2f}"] for name, ratio in ratios.items()],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (numbers, pauses, fragments, fillers, clean, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="base")
    arguments = parser.parse_args()
    with load_model(arguments.model, threads=peers.THREADS) as loaded:
        loaded.warm_up()
        for each in arguments.parts:
            parts[each](loaded)
