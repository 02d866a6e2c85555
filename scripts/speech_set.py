"""The recordings that the benchmarks and some tests use, and how they are scored."""

import json
import os
import wave
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ.get("WHISPER_ANE_SPEECH", Path(__file__).parents[2] / "shared/speech"))
REAL_TALK = ("calls", "consultations", "notes", "long")
_LISTS = ("words", "utterances", "turns", "word_speakers", "lines")


@dataclass(frozen=True)
class Recording:
    path: str
    language: str
    seconds: float
    text: str
    words: Sequence[Any] = ()  # start, end and word
    utterances: Sequence[Any] = ()  # start, end and text
    turns: Sequence[Any] = ()  # start, end and speaker
    word_speakers: Sequence[str] = ()
    lines: Sequence[Any] = ()  # speaker and text, without times
    kind: str = ""  # of number
    set: str = ""


def recordings(*sets: str) -> list[Recording]:
    manifest = FOLDER / "manifest.jsonl"
    if not manifest.exists():
        raise SystemExit(f"{manifest} is missing. Set WHISPER_ANE_SPEECH: see docs/accuracy.md.")
    return [
        Recording(
            str(FOLDER / row["file"]),
            (row["language"] or "en")[:2],
            row["seconds"],
            row["text"],
            *(row.get(key, ()) for key in _LISTS),
            row.get("kind", ""),
            row["set"],
        )
        for row in map(json.loads, manifest.read_text().splitlines())
        if row["set"] in sets
    ]


def windows_of_long(count: int | None = None) -> list[Any]:
    """Every whole 30 s of `long`, or `count` of them, evenly spread."""
    from whisper_ane import load_audio

    audio = [load_audio(item.path) for item in recordings("long")]
    windows = [x[at : at + 480_000] for x in audio for at in range(0, len(x) - 480_000, 480_000)]
    count = min(count or len(windows), len(windows))
    return [windows[index * len(windows) // count] for index in range(count)]


def write_wav(path: Path, samples: Any) -> Path:
    """16 kHz floats, as [sample] or [sample, channel]."""
    with wave.open(str(path), "wb") as file:
        file.setparams((samples[0].size, 2, 16_000, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return path


def _compare(items: Sequence[Recording], texts: Sequence[str]) -> Any:
    """All items at once: by word, or by character with Chinese or Japanese."""
    import jiwer
    from whisper.normalizers import BasicTextNormalizer, EnglishTextNormalizer

    languages = {item.language for item in items}
    normalize = EnglishTextNormalizer() if languages == {"en"} else BasicTextNormalizer()
    sides = [[normalize(item.text) for item in items], list(map(normalize, texts))]
    if not languages.isdisjoint({"zh", "ja"}):
        sides = [[" ".join("".join(text.split())) for text in side] for side in sides]
    return jiwer.process_words(*sides)


def error_rate(items: Sequence[Recording], texts: Sequence[str]) -> float:
    """In percent."""
    return 100 * _compare(items, texts).wer


def dropped_words(items: Sequence[Recording], texts: Sequence[str]) -> int:
    return _compare(items, texts).deletions


def same_words(timed: Sequence[Any], truth: Sequence[Any]) -> list[tuple[Any, int]]:
    """Each of our words that the reference has too, with its index there."""
    from whisper_ane.text.words import spelling

    sides = [spelling(word.word) for word in timed], [spelling(word[-1]) for word in truth]
    blocks = SequenceMatcher(None, *sides, autojunk=False).get_matching_blocks()
    return [(timed[ours + at], theirs + at) for ours, theirs, size in blocks for at in range(size)]


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
