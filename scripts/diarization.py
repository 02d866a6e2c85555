"""Who spoke when, beside sherpa-onnx. Usage: diarization.py [errors] [words] [hours]"""

import argparse
import functools
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import peers
from speech_set import Recording, print_table, recordings

import whisper_ane
from whisper_ane.common.control import Control
from whisper_ane.speakers import models
from whisper_ane.speakers.diarizer import Diarizer

Turns = Sequence[Sequence[Any]]


def annotation(turns: Turns) -> Any:
    from pyannote.core import Annotation, Segment

    found = Annotation()
    for number, (start, end, speaker) in enumerate(turns):
        found[Segment(start, end), number] = str(speaker)
    return found


def new_metric() -> Any:
    from pyannote.metrics.diarization import DiarizationErrorRate

    return DiarizationErrorRate(collar=0, skip_overlap=False)


@functools.cache
def diarizer() -> Diarizer:
    return Diarizer(models.find_embedding_model(None, Control()), peers.THREADS, Control())


def ours(audio: Any) -> Turns:
    return diarizer().diarize(iter([audio]), Control())


def sherpa() -> Callable[[Any], Turns]:
    """It wants its own export of the segmentation model, which differs only in its metadata."""
    import onnx
    import sherpa_onnx as so

    def with_metadata(source: Any, name: str, **metadata: object) -> str:
        model = onnx.load(source)
        onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        onnx.save(model, path := str(peers.peer_path(name)))
        return path

    segmentation = with_metadata(
        models.fetch(models.SEGMENTATION, Control()), "segmentation.onnx", sample_rate=16_000,
        window_size=160_000, receptive_field_size=991, receptive_field_shift=270, num_speakers=3,
        powerset_max_classes=2, num_classes=7,
    )  # fmt: skip
    embedding = with_metadata(
        diarizer().embedding_model, "embedding.onnx", framework="3d-speaker", sample_rate=16_000,
        output_dim=192, normalize_samples=1, feature_normalize_type="global-mean", language="any",
    )  # fmt: skip
    pyannote = so.OfflineSpeakerSegmentationPyannoteModelConfig(segmentation)
    config = so.OfflineSpeakerDiarizationConfig(
        so.OfflineSpeakerSegmentationModelConfig(pyannote, num_threads=peers.THREADS),
        so.SpeakerEmbeddingExtractorConfig(embedding, num_threads=peers.THREADS),
        so.FastClusteringConfig(threshold=0.7),
    )
    process = so.OfflineSpeakerDiarization(config).process
    return lambda audio: [(t.start, t.end, t.speaker) for t in process(audio).sort_by_start_time()]


def errors(with_peer: bool = True) -> None:
    rows = []
    for system, diarize in {
        "whisper-ane": ours,
        **({"sherpa-onnx": sherpa()} if with_peer else {}),
    }.items():
        for name in ("meeting", "conversation", "long"):
            items = [(item, whisper_ane.load_audio(item.path)) for item in recordings(name)]
            items = [(item, audio) for item, audio in items if np.abs(audio).max() > 1e-4]
            began = time.perf_counter()
            found = [diarize(audio) for _, audio in items]
            speed = sum(item.seconds for item, _ in items) / (time.perf_counter() - began)
            metric, right = new_metric(), 0
            for (item, _), turns in zip(items, found, strict=True):
                right += len({t[2] for t in turns}) == max(1, len({t[2] for t in item.turns}))
                metric(annotation(item.turns), annotation(turns))
            rate = f"{100 * abs(metric):.1f}" if name != "long" else ""
            rows.append([system, name, rate, f"{right} of {len(items)}", f"{speed:.0f}"])
    print_table(["System", "Files with sound", "DER, %", "Count right", "Times real time"], rows)


def alone_at(item: Recording, word: whisper_ane.Word) -> str | None:
    speakers = {who for start, end, who in item.turns if start < word.end and word.start < end}
    return speakers.pop() if len(speakers) == 1 else None


def words() -> None:
    model, rows = whisper_ane.load_model("base", threads=peers.THREADS), []
    for name in ("meeting", "conversation"):
        right = []
        for item in recordings(name):
            result = model.transcribe(item.path, language="en", diarize=True)
            turns = [(turn.start, turn.end, turn.speaker) for turn in result.turns]
            names = new_metric().optimal_mapping(annotation(item.turns), annotation(turns))
            for word in (word for segment in result.segments for word in segment.words):
                if speaker := alone_at(item, word):
                    right.append(names.get(word.speaker) == speaker)
        rows.append([name, len(right), f"{np.mean(right):.1%}"])
    print_table(["Set", "Words outside overlaps", "With the right speaker"], rows)


def hours() -> None:
    """The conversations, joined again and again. Each time they fall on other window edges."""
    items, truth = recordings("conversation"), []

    def blocks() -> Iterator[Any]:
        now = 0.0
        while now < 7200:
            for item in items:
                truth.extend((now + start, now + end, who) for start, end, who in item.turns)
                yield (audio := whisper_ane.load_audio(item.path))
                now += len(audio) / 16_000

    began = time.perf_counter()
    turns = diarizer().diarize(blocks(), Control())
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    labels: dict[str, Counter[str]] = {}
    starts, ends = np.array([turn[:2] for turn in turns]).T
    for start, end, who in truth:
        overlaps = np.minimum(ends, end) - np.maximum(starts, start)
        labels.setdefault(who, Counter())[turns[overlaps.argmax()].speaker] += 1
    kept = sum(max(counts.values()) for counts in labels.values()) / len(truth)
    print(
        f"{truth[-1][1] / 3600:.1f} hours at {truth[-1][1] / seconds:.0f} times real time, in "
        f"{peak:.0f} MB. {len({turn.speaker for turn in turns})} labels for {len(labels)} people; "
        f"{kept:.1%} of turns have their speaker's usual label."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["errors", "words", "hours"])
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    parts = {"errors": lambda: errors(not given.no_peer), "words": words, "hours": hours}
    for part in given.parts:
        parts[part]()
