"""The recordings that the benchmarks and some tests use, and how they are scored."""

import json
import os
import wave
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ.get("WHISPER_ANE_SPEECH", Path(__file__).parents[2] / "shared/speech"))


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
            *(row.get(key, ()) for key in ("words", "utterances", "turns", "word_speakers")),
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


def error_rate(items: Sequence[Recording], texts: Sequence[str]) -> float:
    """In percent, over all items at once: by word for English, else by character."""
    import jiwer
    from whisper.normalizers import BasicTextNormalizer, EnglishTextNormalizer

    truths = [item.text for item in items]
    if all(item.language == "en" for item in items):
        normalize = EnglishTextNormalizer()
        return 100 * jiwer.wer(list(map(normalize, truths)), list(map(normalize, texts)))
    basic = BasicTextNormalizer()
    sides = (["".join(basic(text).split()) for text in side] for side in (truths, texts))
    return 100 * jiwer.cer(*sides)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
