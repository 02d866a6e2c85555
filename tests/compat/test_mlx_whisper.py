"""compat.mlx_whisper against mlx-whisper's source, because MLX needs a Mac to be imported."""

import ast
import importlib.metadata

import pytest

from tests.compat.support import MP3_WORDS, parameters
from tests.support import words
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
    assert words(made["text"]) == words(made["result"]["text"]) == MP3_WORDS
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
