"""Accuracy beside the peers. Usage: accuracy.py [table] [hotwords] [words] [simulator]"""

import argparse
import functools
import json
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import peers
from speech_set import Recording, error_rate, print_table, recordings, windows_of_long

import whisper_ane

Transcriber = Callable[[Recording], str]
SETS = ("clean", "other", "long", "languages", "nonspeech")
UNRELATED = ["Kubernetes", "Anthropocene", "Okonkwo", "Reykjavik", "Szymanski", "TensorFlow"]
UNRELATED += ["Nakamura", "Guadalajara", "metoprolol", "Oppenheimer", "Bergstrom", "Zanzibar"]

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
        "openai-whisper float32": (with_openai, SETS),
        "faster-whisper int8": (with_faster(1, False), ("long",)),
        "faster-whisper int8, batched": (with_faster(1, True), ("long", "nonspeech")),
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
        if "clean" in texts:
            both = error_rate(
                recordings("clean") + recordings("other"), texts["clean"] + texts["other"]
            )
            cells["both"] = f"{both:.2f}"
        if noises := texts.get("nonspeech"):
            cells["nonspeech"] = f"{sum(not text.strip() for text in noises)} of {len(noises)}"
        rows.append([system, *(cells.get(s, "") for s in (*SETS[:2], "both", *SETS[2:]))])
    print_table([name, *SETS[:2], "both", *SETS[2:4], "nonspeech left empty"], rows)


def hotwords(name: str) -> None:
    """A rare word is one that takes three tokens or more however it is capitalised."""
    model = ours(name)
    encode = model.engine.decoder.tokenizer.encode_phrase
    items = recordings("long")
    rare = [
        {
            w.title()
            for w in item.text.split()
            if w.isalpha() and min(len(encode(w.lower())), len(encode(w.title()))) >= 3
        }
        for item in items
    ]

    def count(words: Any, text: str) -> dict[str, int]:
        said = "".join(c if c.isalpha() else " " for c in text.lower()).split()
        return {word: said.count(word.lower()) for word in words}

    rows = []
    lists = {
        "none": [[]] * len(items),
        "each file's rare words": rare,
        "unrelated": [UNRELATED] * len(items),
    }
    for label, listed in lists.items():
        texts, found, wanted, inserted = [], 0, 0, 0
        for item, words, its_rare in zip(items, listed, rare, strict=True):
            texts.append(model.transcribe(item.path, language="en", hotwords=sorted(words)).text)
            truth, heard = (
                count({*its_rare, *words}, item.text),
                count({*its_rare, *words}, texts[-1]),
            )
            found += sum(min(truth[word], heard[word]) for word in its_rare)
            wanted += sum(truth[word] for word in its_rare)
            inserted += sum(max(0, heard[word] - truth[word]) for word in words)
        rows.append([label, f"{found} of {wanted}", inserted, f"{error_rate(items, texts):.2f}"])
    print_table(["Hotwords", "Rare words found", "False insertions", "Word error rate"], rows)


def words(name: str) -> None:
    """Each 30 s of `long` on its own, compared where both systems chose the same word."""
    from difflib import SequenceMatcher

    options = {"language": "en", "word_timestamps": True, "temperature": 0.0}

    def first_window(result: Any) -> list[Any]:
        return [w for s in result["segments"] if s["seek"] == 0 for w in s["words"]]

    def reference() -> list[Any]:
        return [first_window(openai(name).transcribe(w, fp16=False, **options)) for w in windows]

    windows, gaps = windows_of_long(), []
    for window, theirs in zip(windows, remembered(f"word times {name}", reference), strict=True):
        own = first_window(ours(name).transcribe(window, vad=False, **options))
        texts = ([word["word"] for word in side] for side in (own, theirs))
        for a, b, size in SequenceMatcher(None, *texts, autojunk=False).get_matching_blocks():
            gaps += [abs(own[a + i]["start"] - theirs[b + i]["start"]) for i in range(size)]
    close = statistics.fmean(gap <= 0.1001 for gap in gaps)
    print(f"Word starts within 0.1 s of openai-whisper's: {close:.1%} of {len(gaps)}\n")


def simulator(name: str) -> None:
    """The saved packages at each compression, through the simulator."""
    import torch
    import whisper

    from whisper_ane.bundle.store import open_folder
    from whisper_ane.encoder.coreml.interpreter import Interpreter
    from whisper_ane.generator.check import cosines

    items, rows = recordings("long"), []
    clips = [whisper.pad_or_trim(whisper_ane.load_audio(item.path)) for item in items]
    mels = [whisper.log_mel_spectrogram(clip)[None] for clip in clips]
    with torch.no_grad():
        expected = [openai(name).encoder(mel).numpy()[0].T[None, :, None] for mel in mels]
    for weights in ("f16", "int8", "6bit"):
        label = name if weights == "f16" else f"{name}-{weights}"
        folder = whisper_ane.generate(
            name, label, encoder_weights=weights, cpu_encoder=weights == "f16"
        )
        manifest = open_folder(folder).manifest
        sizes = {file: record.size / 1e6 for file, record in manifest.files.items()}
        features = [mel.numpy()[:, :, None] for mel in mels]
        for package in (p for p in manifest.packages if p.startswith("encoder")):
            run = Interpreter(folder / package).run
            features = [run({"input": x})["output"] for x in features]
        worst = np.min([cosines(a, b)[1] for a, b in zip(features, expected, strict=True)])
        with whisper_ane.load_model(folder, "simulator", compute_units="cpu") as model:
            texts = [model.transcribe(item.path, language="en").text for item in items]
        packages = sum(size for file, size in sizes.items() if ".mlpackage" in file)
        bundle = packages + sizes["decoder.ggml"]
        rows.append(
            [
                weights,
                f"{packages:.1f}",
                f"{bundle:.1f}",
                f"{worst:.4f}",
                f"{error_rate(items, texts):.2f}",
            ]
        )
    header = [name, "Packages, MB", "Bundle without CPU encoder, MB", "Worst frame's cosine"]
    print_table([*header, "Word error rate"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["table"])
    parser.add_argument("--model", default="base")
    parser.add_argument("--only", default="", help="the table's rows whose name holds this")
    arguments = parser.parse_args()
    parts = {"hotwords": hotwords, "words": words, "simulator": simulator}
    for part in arguments.parts:
        parts.get(part, functools.partial(table, only=arguments.only))(arguments.model)
