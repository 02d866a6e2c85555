"""Live text at the pace of speech, beside the same chapters as files. Usage: live.py [MODEL]"""

import sys
import threading
import time
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import peers
from speech_set import error_rate, print_table, recordings

import whisper_ane

PIECE = 1600  # 100 ms


def speak(live: whisper_ane.LiveStream, audio: Any, began: float) -> None:
    for start in range(0, len(audio), PIECE):
        time.sleep(max(0, began + (start + PIECE) / 16_000 - time.perf_counter()))
        live.feed(audio[start : start + PIECE])
    live.finish()


def listen(model: whisper_ane.Model, audio: Any) -> list[tuple[str, float]]:
    """Each committed word, with the second at which it came."""
    began = time.perf_counter()
    with model.stream(language="en") as live:
        threading.Thread(target=speak, args=[live, audio, began]).start()
        return [
            (w, time.perf_counter() - began) for update in live for w in update.committed.split()
        ]


def main(name: str = "base") -> None:
    model, items = whisper_ane.load_model(name, threads=peers.THREADS), recordings("long")
    model.warm_up()
    from_files, from_live, rows, delays = [], [], [], []
    cpu = 0.0
    for item in items:
        result = model.transcribe(item.path, language="en", word_timestamps=True)
        spoken = [word for segment in result.segments for word in segment.words]
        audio, began = whisper_ane.load_audio(item.path), time.process_time()
        heard = listen(model, audio)
        cpu += time.process_time() - began
        sides = [word.word.strip() for word in spoken], [word for word, _ in heard]
        for a, b, size in SequenceMatcher(None, *sides, autojunk=False).get_matching_blocks():
            delays += [heard[b + i][1] - spoken[a + i].end for i in range(size)]
        from_files.append(result.text)
        from_live.append(" ".join(sides[1]))
        rates = (f"{error_rate([item], texts[-1:]):.2f}" for texts in (from_files, from_live))
        rows.append([f"{item.seconds:.0f} s", *rates])
    rows.append(["all", *(f"{error_rate(items, texts):.2f}" for texts in (from_files, from_live))])
    print_table(["Chapter", "Word error rate, file", "Word error rate, live"], rows)
    median, slow = np.percentile(delays, [50, 95])
    print(f"From a word's end to its commit: median {median:.2f} s, 95th percentile {slow:.2f} s")
    print(f"CPU time: {cpu:.0f} s for {sum(item.seconds for item in items):.0f} s of audio")


if __name__ == "__main__":
    main(*sys.argv[1:])
