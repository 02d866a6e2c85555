"""Accuracy beside the peers. Usage: accuracy.py [table] [short] [style] [simulator]"""

import argparse
import functools
import json
from collections.abc import Callable
from typing import Any

import peers
from speech_set import Recording, error_rate, print_table, recordings

import whisper_ane

Transcriber = Callable[[Recording], str]
REAL = ("meeting", "conversation", "accented", "songs")
SETS = ("clean", "other", "long", "languages", *REAL, "nonspeech")

ours = functools.cache(lambda name: whisper_ane.load_model(name, threads=peers.THREADS))
openai = functools.cache(peers.openai_whisper)
faster = functools.cache(peers.faster_whisper)
cpp = functools.cache(peers.whisper_cpp)


def remembered(key: str, compute: Callable[[], Any]) -> Any:
    """The peers are slow and do not change, so their answers are kept beside their models."""
    path = peers.peer_path(f"{key}.json")
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def systems(name: str) -> dict[str, tuple[Transcriber, tuple[str, ...]]]:
    def own(**options: Any) -> Transcriber:
        return lambda item: ours(name).transcribe(item.path, language=item.language, **options).text

    def with_openai(item: Recording) -> str:
        return openai(name).transcribe(item.path, language=item.language, fp16=False)["text"]

    def with_faster(beam_size: int, batched: bool) -> Transcriber:
        def run(item: Recording) -> str:
            from faster_whisper import BatchedInferencePipeline

            model = BatchedInferencePipeline(faster(name)) if batched else faster(name)
            segments, _ = model.transcribe(item.path, language=item.language, beam_size=beam_size)
            return "".join(segment.text for segment in segments)

        return run

    def with_cpp(item: Recording) -> str:
        segments = cpp(name).transcribe(whisper_ane.load_audio(item.path), language=item.language)
        return " ".join(segment.text for segment in segments)

    return {
        "whisper-ane": (own(), SETS),
        "whisper-ane, beam 5": (own(beam_size=5), ("long",)),
        "whisper-ane, --no-vad": (own(vad=False), ("clean", "other", "long")),
        "openai-whisper float32": (with_openai, (*SETS[:4], "nonspeech")),
        "faster-whisper int8": (with_faster(1, False), ("long", *REAL)),
        "faster-whisper int8, batched": (with_faster(1, True), ("long", *REAL, "nonspeech")),
        "faster-whisper int8, batched, beam 5": (with_faster(5, True), ("long",)),
        "whisper.cpp q8_0": (with_cpp, ("long",)),
    }


def table(name: str, only: str = "") -> None:
    rows = []
    for system, (transcribe, sets) in systems(name).items():
        if only not in system:
            continue
        texts: dict[str, list[str]] = {}
        for each in sets:
            run = functools.partial(list, map(transcribe, recordings(each)))
            is_ours = system.startswith("whisper-ane")
            texts[each] = run() if is_ours else remembered(f"{system} {name} {each}", run)
        cells = {s: f"{error_rate(recordings(s), texts[s]):.2f}" for s in sets if s != "nonspeech"}
        if noises := texts.get("nonspeech"):
            cells["nonspeech"] = f"{sum(not text.strip() for text in noises)} of {len(noises)}"
        rows.append([system, *(cells.get(each, "") for each in SETS)])
    print_table([name, *SETS[:-1], "nonspeech left empty"], rows)


def short(name: str, clips: int | None = None) -> None:
    """Short windows beside full ones, on all clips or on that many, evenly spread."""
    items = recordings("clean", "other", "accented", "timed")
    sets = {"English": items[:: len(items) // clips][:clips] if clips else items}
    if name == "base" and not clips:
        sets["languages"] = recordings("languages")
    rows = []
    for label, chosen in sets.items():
        rows.append([f"{label}, {len(chosen)} clips"])
        for flag in (False, True):
            transcribe = functools.partial(ours(name).transcribe, short_windows=flag)
            texts = [transcribe(item.path, language=item.language).text for item in chosen]
            rows[-1].append(f"{error_rate(chosen, texts):.2f}")
    print_table([name, "Full windows", "Short windows"], rows)


def style(name: str) -> None:
    """Sentence ends and capitals in each chapter, which an error rate cannot see."""
    rows = []
    for model, vad in ((name, True), (name, False), ("small", True)):
        results = (
            ours(model).transcribe(i.path, language="en", vad=vad) for i in recordings("long")
        )
        counts = [(sum(map(r.text.count, ".?!")), sum(map(str.isupper, r.text))) for r in results]
        rows.append([model + ("" if vad else ", --no-vad"), *(f"{a}, {b}" for a, b in counts)])
    print_table(
        ["Sentence ends, capitals", *(f"Chapter {n}" for n in range(1, len(rows[0])))], rows
    )


def simulator(name: str, clips: int | None = None) -> None:
    """The saved packages, under the Neural Engine's arithmetic, beside the CPU encoder."""
    items = recordings("clean", "other")
    items = items[:: len(items) // (clips or 40)][: clips or 40]
    path, rows = whisper_ane.generate(name), []
    for encoder, units in (("cpu", "auto"), ("simulator", "cpu")):
        with whisper_ane.load_model(path, encoder, peers.THREADS, compute_units=units) as model:
            texts = [model.transcribe(item.path, language="en").text for item in items]
        rows.append([encoder, f"{error_rate(items, texts):.2f}"])
    print_table([f"{name}, {len(items)} clips", "Word error rate"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["table"])
    parser.add_argument("--model", default="base")
    parser.add_argument("--only", default="", help="the table's rows whose name holds this")
    parser.add_argument("--clips", type=int, help="how many, for short and simulator")
    arguments = parser.parse_args()
    parts = {
        "table": functools.partial(table, only=arguments.only),
        "short": functools.partial(short, clips=arguments.clips),
        "style": style,
        "simulator": functools.partial(simulator, clips=arguments.clips),
    }
    for part in arguments.parts:
        parts[part](arguments.model)
