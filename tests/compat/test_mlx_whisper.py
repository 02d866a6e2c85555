"""compat.mlx_whisper against mlx-whisper's source, because MLX needs a Mac to be imported."""

import ast
import importlib
import importlib.metadata
import io
import json

import numpy as np
import pytest
import srt
import whisper

from tests.compat.support import parameters
from tests.support import THANKS, TRAIN_WORDS, clip, words
from whisper_ane.compat import mlx_whisper


def source_of(module):
    path = importlib.metadata.distribution("mlx-whisper").locate_file(f"mlx_whisper/{module}.py")
    return ast.parse(path.read_text("utf-8"))


def function(tree, name):
    return next(n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n.name == name)


def keys_of_dicts(tree):
    """Of every dictionary that is built in this piece of source."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            yield {key.value for key in node.keys if key}
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict":
            yield {keyword.arg for keyword in node.keywords}


def test_the_signature():
    theirs = function(source_of("transcribe"), "transcribe").args
    audio, *keywords, rest = parameters(mlx_whisper.transcribe)
    assert [audio[0], rest[0]] == [theirs.args[0].arg, theirs.kwarg.arg]
    assert [(name, default) for name, _, default in keywords] == [
        (argument.arg, ast.literal_eval(default))
        for argument, default in zip(theirs.kwonlyargs, theirs.kw_defaults, strict=True)
    ]


@pytest.mark.slow
def test_the_readme_s_programs_give_its_fields(run_readme, loaded):
    made = run_readme("mlx-whisper", "mlx_whisper", speech_file="audio.mp3")
    assert words(made["text"]) == words(made["result"]["text"]) == TRAIN_WORDS
    assert [name for name, _ in loaded] == ["tiny", "models/large", "tiny"]

    output, source = made["output"], source_of("transcribe")
    segment = output["segments"][0]
    assert set(output) in list(keys_of_dicts(source))
    assert set(segment) == {"id", "words", *next(keys_of_dicts(function(source, "new_segment")))}
    assert set(segment["words"][0]) in list(keys_of_dicts(source_of("timing")))
    assert {type(output), type(segment), type(segment["words"][0])} == {dict}


def test_the_last_model_stays_loaded(loaded):
    for _ in range(2):
        mlx_whisper.transcribe(
            [0.0] * 1600, path_or_hf_repo="mlx-community/whisper-turbo", vad=True
        )
    assert [name for name, _ in loaded] == ["large-v3-turbo"]


@pytest.mark.parametrize("module", ["audio", "writers", "load_models", "tokenizer"])
def test_its_modules_have_its_constants_and_argument_names(module):
    ours = importlib.import_module(f"whisper_ane.compat.mlx_whisper.{module}")
    for node in source_of(module).body:
        if isinstance(node, ast.Assign):
            assert hasattr(ours, node.targets[0].id)
        if isinstance(node, ast.FunctionDef) and node.name not in (
            "hanning",
            "stft",
            "get_encoding",
        ):
            names = [argument.arg for argument in node.args.args + node.args.kwonlyargs]
            assert [name for name, *_ in parameters(getattr(ours, node.name))] == names


def test_a_spectrogram_has_its_frames_first_and_can_be_decoded(loaded, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(THANKS.read_bytes())))
    samples = mlx_whisper.audio.pad_or_trim(mlx_whisper.audio.load_audio(from_stdin=True))
    mel = mlx_whisper.audio.log_mel_spectrogram(samples)
    theirs = whisper.log_mel_spectrogram(whisper.pad_or_trim(clip(THANKS)))
    np.testing.assert_allclose(mel, theirs.numpy().T, atol=1e-3)
    model = mlx_whisper.load_models.load_model("mlx-community/whisper-tiny")
    assert words(mlx_whisper.decoding.decode(model, mel).text) == ["thank", "you"]


def test_writers_take_an_output_name(tmp_path):
    result = {"text": " Hello.", "segments": [{"start": 0.0, "end": 2.0, "text": " Hello."}]}
    (tmp_path / "talks").mkdir()
    mlx_whisper.writers.get_writer("all", str(tmp_path))(result, "talks/a")
    mlx_whisper.writers.get_writer("txt", str(tmp_path))(result, output_name="b.mp3")
    assert json.loads((tmp_path / "talks/a.json").read_text()) == result
    assert [cue.content for cue in srt.parse((tmp_path / "talks/a.srt").read_text())] == ["Hello."]
    assert (tmp_path / "b.txt").read_text() == "Hello.\n"
