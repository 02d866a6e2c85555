"""What merged frames cost in accuracy. Usage: merging.py [errors] [starts] [--model NAME]"""

import argparse
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import peers
from speech_set import Recording, error_rate, print_table, recordings, same_words, write_wav
from speed import real_talk

import whisper_ane
from whisper_ane.text.words import spelling

LANGUAGES = ("de", "fr", "es", "ru", "ja", "zh")
WAYS = {"Every frame": False, "Merged": True}
SHIFT = 617  # samples: no whole number of the mel's hops or of speech detection's chunks


def joined(items: list[Recording], folder: Path) -> list[Recording]:
    """Clips laid end to end, up to 30 s. Each clip becomes an utterance."""
    groups: list[list[Recording]] = [[]]
    for item in items:
        if sum(each.seconds for each in groups[-1]) + item.seconds > 29.5:
            groups.append([])
        groups[-1].append(item)
    windows = []
    for group in filter(None, groups):
        clips = [whisper_ane.load_audio(item.path) for item in group]
        edges = np.cumsum([0, *map(len, clips)]) / 16_000
        audio = np.concatenate([0.5 * clip / np.abs(clip).max() for clip in clips])
        timed = list(zip(group, edges, edges[1:], strict=False))
        windows.append(
            replace(
                group[0],
                path=str(write_wav(folder / f"{Path(group[0].path).stem}.wav", audio)),
                seconds=edges[-1],
                text=" ".join(item.text for item in group),
                words=[
                    (at + a, at + b, word) for item, at, _ in timed for a, b, word in item.words
                ],
                utterances=[(start, end, item.text) for item, start, end in timed],
            )
        )
    return windows


def lost_sentences(item: Recording, result: whisper_ane.Result) -> int:
    """Utterances in whose time the transcript has less than a third of their letters."""
    words = [word for segment in result.segments for word in segment.words]
    lost = 0
    for start, end, text in item.utterances:
        heard = "".join(word.word for word in words if start <= word.start < end)
        lost += len(spelling(heard)) < len(spelling(text)) / 3
    return lost


def score(
    model: whisper_ane.Model, items: list[Recording], merge: bool, shift: int
) -> tuple[float, int]:
    """The error rate and the sentences lost, with the audio's first samples cut off."""
    results = [
        model.transcribe(
            whisper_ane.load_audio(item.path)[shift * SHIFT :],
            language=item.language,
            word_timestamps=True,
            merge_frames=merge,
        )
        for item in items
    ]
    rate = error_rate(items, [result.text for result in results])
    return rate, sum(map(lost_sentences, items, results))


def errors(model: whisper_ane.Model, given: argparse.Namespace, folder: Path) -> None:
    other, languages = joined(recordings("other"), folder), recordings("languages")
    talk = real_talk(given.share, folder)
    sets = {
        "real talk": [replace(item, utterances=()) for item in talk if item.text],
        "other": other[:: round(1 / given.share)],
    }
    for language in LANGUAGES:
        windows = joined([item for item in languages if item.language == language], folder)
        sets[language] = windows[: max(1, round(given.share * len(windows)))]
    rows = []
    for label in given.sets or sets:
        items, cells = sets[label], []
        for merge in WAYS.values():
            runs = [score(model, items, merge, shift) for shift in range(given.shifts)]
            rates, lost = zip(*runs, strict=True)
            spread = f" ({min(rates):.2f} to {max(rates):.2f})" if given.shifts > 1 else ""
            cells.append(f"{statistics.fmean(rates):.2f}{spread}; {sum(lost)}")
        rows.append([label, f"{sum(item.seconds for item in items) / 60:.1f}", *cells])
    print_table([f"{given.model}: errors; sentences lost", "Minutes", *WAYS], rows)


def starts(model: whisper_ane.Model, given: argparse.Namespace, folder: Path) -> None:
    items, shares = joined(recordings("timed"), folder)[:: round(1 / given.share)], []
    for merge in WAYS.values():
        offsets = []
        for item in items:
            result = model.transcribe(
                item.path, language="en", word_timestamps=True, merge_frames=merge
            )
            words = [word for segment in result.segments for word in segment.words]
            offsets += [w.start - item.words[at][0] for w, at in same_words(words, item.words)]
        shares.append(f"{statistics.fmean(abs(offset) <= 0.1 + 1e-6 for offset in offsets):.1%}")
    print_table([given.model, *WAYS], [["Word starts within 100 ms", *shares]])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (errors, starts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="base")
    parser.add_argument("--share", type=float, default=1.0, help="of each set")
    parser.add_argument("--shifts", type=int, default=1, help="runs, each begun 39 ms later")
    parser.add_argument("--sets", nargs="+", choices=["real talk", "other", *LANGUAGES])
    arguments = parser.parse_args()
    loaded = whisper_ane.load_model(arguments.model, "cpu", peers.THREADS)
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](loaded, arguments, Path(temporary))
