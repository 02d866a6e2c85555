"""Times `whisper-ane search`, start-up included, on 100 and 1,000 hours of transcripts.

Each hour is a json, an srt and a txt file, with the speech set's real talk at 150 words a minute.
Python's own `json.load` of the same files is timed beside it.
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speech_set import REAL_TALK, recordings

from whisper_ane import Result, Segment, Word, render

WORDS_IN_HOUR, WORDS_IN_SEGMENT, DIFFERENT_HOURS = 9000, 12, 10
SEARCHES = (["lost my debit card"], ["thank you"], ["debbit card", "--fuzzy"])


def an_hour(said: list[str], seed: int) -> Result:
    chance, pace, segments = random.Random(seed), 3600 / WORDS_IN_HOUR, []
    first = chance.randrange(len(said))
    for at in range(0, WORDS_IN_HOUR, WORDS_IN_SEGMENT):
        words = [
            Word(f" {said[(first + n) % len(said)]}", n * pace, (n + 1) * pace, chance.random())
            for n in range(at, at + WORDS_IN_SEGMENT)
        ]
        text, tokens = "".join(w.word for w in words), [chance.randrange(50_000) for _ in words]
        segment = Segment(at, 0, words[0].start, words[-1].end, text, tokens, 0, -0.2, 1.5, 0.01)
        segment.update(words=words, speaker=f"SPEAKER_0{at // 36 % 2}")
        segments.append(segment)
    return Result(segments, "en", 3600)


def write_archive(folder: Path, hours: int, files: list[dict[str, str]]) -> None:
    """Beyond the first 100 hours, the files are links, to spare the disk."""
    for hour in range(hours):
        for format, content in files[hour % len(files)].items():
            path = folder / f"{hour}.{format}"
            if hour < 100:
                path.write_text(content, encoding="utf-8")
            elif not path.exists():
                os.link(folder / f"{hour % 100}.{format}", path)


def main() -> None:
    said = " ".join(item.text for item in recordings(*REAL_TALK)).split()
    results = (an_hour(said, seed) for seed in range(DIFFERENT_HOURS))
    files = [{name: render(r, name) for name in ("txt", "srt", "json")} for r in results]
    print("| Hours | Search | Hits | Seconds | CPU seconds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for hours in (100, 1000):
            write_archive(Path(folder), hours, files)
            for words in SEARCHES:
                command = [sys.executable, "-m", "whisper_ane", "search", *words, folder]
                began, before = time.perf_counter(), os.times()
                hits = subprocess.run(command, capture_output=True, check=True).stdout.count(b"\n")
                seconds, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
                print(f"| {hours} | {' '.join(words)} | {hits} | {seconds:.2f} | {cpu:.2f} |")
            if hours == 100:
                began, before_cpu = time.perf_counter(), time.process_time()
                for path in Path(folder).glob("*.json"):
                    json.loads(path.read_bytes())
                seconds, cpu = time.perf_counter() - began, time.process_time() - before_cpu
                print(f"| {hours} | `json.load` alone | | {seconds:.2f} | {cpu:.2f} |")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"\nPeak memory: {peak / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB")


if __name__ == "__main__":
    main()
