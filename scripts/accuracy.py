"""Accuracy beside faster-whisper. Usage: accuracy.py [talk] [sets] [short] [style]"""

import argparse
import functools
import json
from collections.abc import Callable
from typing import Any

import peers
from runner import add_baseline_options, runners
from speech_set import REAL_TALK, Recording, dropped_words, error_rate, print_table, recordings

import whisper_ane

Texts = Callable[[str], list[str]]  # a set's name to its transcripts
SETS = ("clean", "other", "accented", "languages", "meeting", "conversation", "songs")
PEER_SETS = ("accented", "meeting", "songs", "nonspeech")  # it takes long over many short clips

ours = functools.cache(lambda name: whisper_ane.load_model(name, threads=peers.THREADS))
faster = functools.cache(peers.faster_whisper)


def remembered(key: str, compute: Callable[[], Any]) -> Any:
    """The peers are slow and do not change, so their answers are kept beside their models."""
    path = peers.peer_path(f"{key}.json")
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def faster_texts(name: str, beam_size: int, chosen: str) -> list[str]:
    def run(item: Recording) -> str:
        segments, _ = faster(name).transcribe(item.path, item.language, beam_size=beam_size)
        return "".join(segment.text for segment in segments)

    key = f"faster-whisper {name} {beam_size} {chosen}"
    return remembered(key, lambda: [*map(run, recordings(chosen))])


def checkouts(given: argparse.Namespace) -> dict[str, Texts]:
    def texts(runner: Any, chosen: str) -> list[str]:
        items = recordings(chosen)
        return [runner.call("transcribe", i.path, language=i.language)[2] for i in items]

    found = runners(given.model, peers.THREADS, given)
    return {name: functools.partial(texts, runner) for name, runner in found.items()}


def talk(given: argparse.Namespace) -> None:
    systems = checkouts(given)
    for label, beam_size in (("greedy", 1), ("beam 5", 5)):
        systems[f"faster-whisper, {label}"] = functools.partial(
            faster_texts, given.model, beam_size
        )
    items, rows = [item for each in REAL_TALK for item in recordings(each)], []
    for system, texts_of in systems.items():
        texts = {each: texts_of(each) for each in REAL_TALK}
        pooled = [text for each in REAL_TALK for text in texts[each]]
        rates = [error_rate(recordings(each), texts[each]) for each in REAL_TALK]
        cells = (f"{rate:.2f}" for rate in (*rates, error_rate(items, pooled)))
        rows.append([system, *cells, dropped_words(items, pooled)])
    print_table([given.model, *REAL_TALK, "pooled", "words dropped"], rows)


def sets(given: argparse.Namespace) -> None:
    def cell(chosen: str, texts: list[str]) -> str:
        if chosen == "nonspeech":
            return f"{sum(not text.strip() for text in texts)} of {len(texts)}"
        items = recordings(chosen)
        dropped = f" ({dropped_words(items, texts)} dropped)" if chosen == "songs" else ""
        return f"{error_rate(items, texts):.2f}{dropped}"

    columns = (*SETS, "nonspeech")
    rows = [
        [system, *(cell(each, texts_of(each)) for each in columns)]
        for system, texts_of in checkouts(given).items()
    ]
    peer = (cell(s, faster_texts(given.model, 1, s)) if s in PEER_SETS else "" for s in columns)
    print_table(
        [given.model, *SETS, "nonspeech left empty"], [*rows, ["faster-whisper, greedy", *peer]]
    )


def short(given: argparse.Namespace) -> None:
    """Short windows beside full ones, on some clips that are evenly spread."""
    items = recordings("clean", "other", "accented", "timed")
    items, rates = items[:: len(items) // given.clips][: given.clips], []
    for flag in (False, True):
        transcribe = functools.partial(ours(given.model).transcribe, short_windows=flag)
        rates.append(error_rate(items, [transcribe(i.path, language="en").text for i in items]))
    row = [given.model, len(items), *(f"{rate:.2f}" for rate in rates)]
    print_table(["Model", "Clips", "Full windows", "Short windows"], [row])


def style(given: argparse.Namespace) -> None:
    """Sentence ends and capitals in each chapter, which an error rate cannot see."""
    rows = []
    for system, texts_of in checkouts(given).items():
        counts = [(sum(map(t.count, ".?!")), sum(map(str.isupper, t))) for t in texts_of("long")]
        rows.append([system, *(f"{ends}, {capitals}" for ends, capitals in counts)])
    chapters = (f"Chapter {number}" for number in range(1, len(rows[0])))
    print_table([f"{given.model}: sentence ends, capitals", *chapters], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["talk", "sets"])
    parser.add_argument("--model", default="base")
    parser.add_argument("--clips", type=int, default=120, help="how many, for short")
    add_baseline_options(parser)
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"talk": talk, "sets": sets, "short": short, "style": style}[part](arguments)
