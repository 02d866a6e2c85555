"""Live text beside the same audio as a file. Usage: live.py [long|languages] [MODEL]

The audio comes in pieces of 100 ms, and the model is never behind the speaker. So the figures do
not depend on the machine's speed, and a word's delay leaves out the last window's work.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import peers
from speech_set import Recording, error_rate, print_table, recordings

from whisper_ane import Model, load_audio, load_model
from whisper_ane.common.control import Control
from whisper_ane.live.options import live_options
from whisper_ane.live.transcriber import LiveTranscriber
from whisper_ane.live.utterance import Update

RATE, PIECE = 16_000, 1600
SHORT_PAUSE = np.zeros(3 * PIECE, np.float32)


def updates_of(
    model: Model, audio: Any, guess_seconds: float = 0.1, **options: Any
) -> Iterator[Update]:
    """What `stream` gives on a machine that has time for tentative text that often."""
    transcriber = LiveTranscriber(model.engine, live_options(options), Control())
    for count, start in enumerate(range(0, len(audio), PIECE), 1):
        has_time = count % round(guess_seconds * RATE / PIECE) == 0
        yield from transcriber.hear(audio[start : start + PIECE], has_time)
    yield from transcriber.flush(is_last=True)


def joined_languages() -> Iterator[tuple[Recording, Any]]:
    """Each language's clips as one recording."""
    items = sorted(recordings("languages"), key=lambda item: item.language)
    for _, group in groupby(items, lambda item: item.language):
        own = list(group)
        audio = np.concatenate(
            [part for item in own for part in (load_audio(item.path), SHORT_PAUSE)]
        )
        yield replace(own[0], text=" ".join(item.text for item in own)), audio


def main(name: str = "long", model_name: str = "base") -> None:
    model = load_model(model_name, threads=peers.THREADS)
    chapters = ((item, load_audio(item.path)) for item in recordings("long"))
    rows: list[list[Any]] = []
    delays, seconds, cpu = [], 0.0, 0.0
    for item, audio in chapters if name == "long" else joined_languages():
        whole, began = model.transcribe(audio, language=item.language).text, time.process_time()
        updates = list(updates_of(model, audio, language=item.language))
        seconds, cpu = seconds + len(audio) / RATE, cpu + time.process_time() - began
        delays += [update.time - word.end for update in updates for word in update.words]
        texts = whole, "".join(update.committed for update in updates)
        rows.append(
            [
                f"{item.language}, {len(audio) / RATE:.0f} s",
                *(error_rate([item], [text]) for text in texts),
            ]
        )
    rows.append(["mean", *np.mean([row[1:] for row in rows], 0)])
    print_table(
        ["Recording", "Error rate, file", "Error rate, live"],
        [[row[0], *(f"{rate:.2f}" for rate in row[1:])] for row in rows],
    )
    median, slow = np.percentile(delays, [50, 95])
    print(f"From a word's end to its commit: median {median:.2f} s, 95th percentile {slow:.2f} s")
    print(f"CPU time: {cpu:.0f} s for {seconds:.0f} s of audio")


if __name__ == "__main__":
    main(*sys.argv[1:])
