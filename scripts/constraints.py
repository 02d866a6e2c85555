"""`pattern` and `choices` on real speech. Usage: constraints.py [pattern] [choices]"""

import argparse
import time
from collections.abc import Sequence
from typing import Any

import peers
from speech_set import Recording, print_table, recordings

import whisper_ane

HEADER = ["Clips", "Option", "Right", "Empty", "Wrong", "Time against no option"]
NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
DIGITS = {"oh": "0"} | {name: str(digit) for digit, name in enumerate(NAMES)}
TIMED_EVERY = 3  # such clips also run without the option

Case = tuple[Recording, dict[str, Any], str | None]  # with the right text, if any fits


def measure(model: whisper_ane.Model, cases: Sequence[Case]) -> list[object]:
    def run(audio: Any, options: dict[str, Any]) -> tuple[str, float]:
        began = time.process_time()
        text = model.transcribe(audio, **options).text.strip()
        return text, time.process_time() - began

    right = empty = 0
    with_option = without = 0.0
    for number, (item, options, expected) in enumerate(cases):
        audio = whisper_ane.load_audio(item.path)
        text, seconds = run(audio, options)
        right, empty = right + (text == expected), empty + (not text)
        if number % TIMED_EVERY == 0:
            with_option, without = with_option + seconds, without + run(audio, {})[1]
    return [right, empty, len(cases) - right - empty, f"{with_option / without:.2f}"]


def pattern(model: whisper_ane.Model) -> None:
    """Numbers that were said digit by digit."""
    items = [item for item in recordings("numbers") if item.kind in ("zip code", "phone number")]
    truths = ["".join(DIGITS[word] for word in item.text.split()) for item in items]
    rows = []
    for label, more in (("the right length", 0), ("a digit more", 1), ("a digit fewer", -1)):
        cases = [
            (item, {"pattern": rf"\d{{{len(truth) + more}}}"}, truth)
            for item, truth in zip(items, truths, strict=True)
        ]
        rows.append([f"{len(items)} zip codes and phone numbers", label, *measure(model, cases)])
    print_table(HEADER, rows)


def choices(model: whisper_ane.Model) -> None:
    """Each clip of `accented` is among the choices in one round of four."""
    items, size = recordings("accented"), 20
    groups = [items[first : first + size] for first in range(0, len(items), size)]
    options = [{"choices": [item.text for item in group]} for group in groups]
    kinds: dict[str, list[Case]] = {
        "that say a choice": [(i, options[n // size], i.text) for n, i in enumerate(items)],
        "that say none": [(i, options[n // size - 1], None) for n, i in enumerate(items)],
        "without speech": [(item, options[0], None) for item in recordings("nonspeech")],
    }
    rows = [
        [f"{len(c)} {kind}", f"{size} choices", *measure(model, c)] for kind, c in kinds.items()
    ]
    print_table(HEADER, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pattern, choices)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="base")
    given = parser.parse_args()
    loaded = whisper_ane.load_model(given.model, threads=peers.THREADS)
    loaded.warm_up()
    for chosen in given.parts:
        parts[chosen](loaded)
