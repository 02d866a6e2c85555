"""Who said what. Usage: diarization.py [talk] [errors] [peer] [voices] [hours] [--sets A,B]"""

import argparse
import functools
import time
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import peers
from speech_set import Recording, print_table, recordings, same_words

import whisper_ane
from whisper_ane.common.control import Control
from whisper_ane.speakers import models
from whisper_ane.text.words import spelling

Turns = Sequence[Sequence[Any]]
SHORT_TURN = 3  # words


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
def model() -> whisper_ane.Model:
    return whisper_ane.load_model("base", threads=peers.THREADS)


def transcribe(item: Recording, **options: Any) -> whisper_ane.Result:
    return model().transcribe(item.path, language="en", diarize=True, **options)


def words_of(result: whisper_ane.Result) -> list[whisper_ane.Word]:
    return [word for segment in result.segments for word in segment.words]


def lines_of(item: Recording) -> list[tuple[str, list[str]]]:
    """Each turn's speaker and words."""
    lines = item.lines or [(t[2], u[2]) for t, u in zip(item.turns, item.utterances, strict=True)]
    return [(who, list(filter(spelling, text.split()))) for who, text in lines]


def matched(item: Recording, result: whisper_ane.Result) -> list[tuple[str, int, str]]:
    """For each word that the reference has too: our label, and its turn's number and speaker."""
    truth = [
        (number, who, "okay" if spelling(word) == "ok" else word)
        for number, (who, words) in enumerate(lines_of(item))
        for word in words
    ]
    return [(word.speaker, *truth[at][:2]) for word, at in same_words(words_of(result), truth)]


def talk(sets: Sequence[str] = ("calls", "consultations")) -> None:
    """A turn is right if all its matched words have its speaker. A short one must be heard."""
    tallies: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for item in recordings(*sets):
        result, lines = transcribe(item), lines_of(item)
        words, people, is_right = matched(item, result), defaultdict(Counter), {}
        for label, _, who in words:
            people[label][who] += 1
        for label, number, who in words:
            is_right[number] = (
                is_right.get(number, True) and people[label].most_common()[0][0] == who
            )
        short = [number for number, (_, said) in enumerate(lines) if 0 < len(said) <= SHORT_TURN]
        labels = {segment.speaker for segment in result.segments}
        for tally in (tallies[item.set], tallies["~both"]):
            tally["Turns right"] += [is_right.get(number, False) for number in {*is_right, *short}]
            tally["Short turns heard and right"] += [is_right.get(n, False) for n in short]
            tally["Short turns heard"] += [number in is_right for number in short]
            tally["Count right"].append(len(labels) == len({who for who, _ in lines}))
    rows = [[name.strip("~"), *map(share, tallies[name].values())] for name in sorted(tallies)]
    print_table(["Set", *tallies["~both"]], rows)


def share(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.1%})" if flags else ""


def errors(sets: Sequence[str] = ("meeting", "conversation", "long", "notes")) -> None:
    rows = []
    for name in sets:
        items = recordings(name)
        results = [transcribe(item) for item in items]
        found = [[(t.start, t.end, t.speaker) for t in result.turns] for result in results]
        right = []
        for item, result, turns in zip(items, results, found, strict=True):
            names = new_metric().optimal_mapping(annotation(item.turns), annotation(turns))
            for word in words_of(result):
                if speaker := alone_at(item, word):
                    right.append(names.get(word.speaker) == speaker)
        seconds = sum(result.timings.speakers for result in results)
        rows.append([name, *turn_scores(items, found, seconds), share(right)])
    print_table(["Set", "DER, %", "Count right", "Times real time", "Words right"], rows)


def peer(sets: Sequence[str] = ("meeting", "conversation", "long")) -> None:
    diarize, rows = sherpa(), []
    for name in sets:
        items, began = recordings(name), time.perf_counter()
        found = [diarize(whisper_ane.load_audio(item.path)) for item in items]
        rows.append([name, *turn_scores(items, found, time.perf_counter() - began)])
    print_table(["sherpa-onnx", "DER, %", "Count right", "Times real time"], rows)


def turn_scores(items: Sequence[Recording], found: Sequence[Turns], seconds: float) -> list[str]:
    metric, right = new_metric(), 0
    for item, turns in zip(items, found, strict=True):
        right += len({t[2] for t in turns}) == max(1, len({t[2] for t in item.turns}))
        metric(annotation(item.turns), annotation(turns))
    rate = f"{100 * abs(metric):.1f}" if items[0].turns else ""
    return [rate, f"{right} of {len(items)}", f"{sum(i.seconds for i in items) / seconds:.0f}"]


def alone_at(item: Recording, word: whisper_ane.Word) -> str | None:
    speakers = {who for start, end, who in item.turns if start < word.end and word.start < end}
    return speakers.pop() if len(speakers) == 1 else None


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
        models.find_embedding_model(None, Control()), "embedding.onnx", framework="3d-speaker",
        sample_rate=16_000, output_dim=192, normalize_samples=1,
        feature_normalize_type="global-mean", language="any",
    )  # fmt: skip
    pyannote = so.OfflineSpeakerSegmentationPyannoteModelConfig(segmentation)
    config = so.OfflineSpeakerDiarizationConfig(
        so.OfflineSpeakerSegmentationModelConfig(pyannote, num_threads=peers.THREADS),
        so.SpeakerEmbeddingExtractorConfig(embedding, num_threads=peers.THREADS),
        so.FastClusteringConfig(threshold=0.7),
    )
    process = so.OfflineSpeakerDiarization(config).process
    return lambda audio: [(t.start, t.end, t.speaker) for t in process(audio).sort_by_start_time()]


def voices(sets: Sequence[str] = ("calls",)) -> None:
    """Each person who recurs is added from their own turns in their first recording."""
    from whisper_ane.speakers.voices import learned_voices

    items, appearances = recordings(*sets), defaultdict(list)
    for item in items:
        for who in dict.fromkeys(turn[2] for turn in item.turns):
            appearances[who].append(item)
    first = {who: own[0] for who, own in appearances.items() if len(own) > 1}
    samples = {who: speech_of(who, item) for who, item in first.items()}
    known = learned_voices(samples, model().engine.diarizer(None, Control()), Control())
    named, misnamed = [], []
    for item in items:
        for label, _, who in matched(item, transcribe(item, voices=known)):
            if first.get(who) is not item:
                named += [label == who] if who in known else []
                misnamed.append(label in known and label != who)
    header = ["People added", "Their words with their name", "All words with a wrong name"]
    print_table(header, [[len(known), share(named), share(misnamed)]])


def speech_of(who: str, item: Recording) -> Any:
    audio = whisper_ane.load_audio(item.path)
    own = [(start, end) for start, end, speaker in item.turns if speaker == who]
    return np.concatenate([audio[int(start * 16_000) : int(end * 16_000)] for start, end in own])


def hours(sets: Sequence[str] = ("conversation",)) -> None:
    """Clustering alone, on the pieces of those recordings, repeated with a little noise."""
    from whisper_ane.speakers.clustering import label_pieces
    from whisper_ane.speakers.segmentation import HOP_FRAMES, frame_at
    from whisper_ane.speakers.turns import Diarization

    items, random, rows = recordings(*sets), np.random.default_rng(0), []
    blocks = (whisper_ane.load_audio(item.path) for item in items)
    once = model().engine.diarizer(None, Control()).find_pieces(blocks, Control())
    label_pieces(once, None, None, Control())  # imports SciPy
    for length in (1, 10):
        pieces = []
        for window in range(0, frame_at(3600 * length) // HOP_FRAMES, once[-1].window + 2):
            shift = window * HOP_FRAMES
            for piece in once:
                noisy = piece.embedding + random.normal(0, 0.02, len(piece.embedding))
                context = [run._replace(**moved(run, shift)) for run in piece.context]
                changes = {"embedding": (noisy / np.linalg.norm(noisy)).astype("f2")}
                changes |= {"window": piece.window + window, "context": tuple(context)}
                pieces.append(piece._replace(**moved(piece, shift), **changes))

        def cluster(pieces: list[Any] = pieces) -> int:
            found = Diarization(pieces, label_pieces(pieces, None, None, Control()), {})
            return len({turn.speaker for turn in found.turns()})

        began = time.process_time()
        labels, seconds = cluster(), time.process_time() - began
        tracemalloc.start()
        cluster()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        people = len({turn[2] for item in items for turn in item.turns})
        rows.append(
            [length, len(pieces), f"{seconds:.1f}", f"{peak:.0f}", f"{labels} for {people}"]
        )
    print_table(["Hours", "Pieces", "CPU seconds", "Peak MB", "Labels for people"], rows)


def moved(span: Any, frames: int) -> dict[str, int]:
    return {"start": span.start + frames, "stop": span.stop + frames}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (talk, errors, peer, voices, hours)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--sets", help="instead of each part's own")
    given = parser.parse_args()
    for name in given.parts:
        parts[name](given.sets.split(",")) if given.sets else parts[name]()
