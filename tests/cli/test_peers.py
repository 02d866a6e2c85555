"""Command lines of `whisper` and `mlx_whisper`, with the flags taken from their own parsers."""

import argparse
import ast
import importlib.util
import json
import os
import shlex
from pathlib import Path
from unittest import mock

import pytest

from tests.support import TRAIN, TRAIN_WORDS, words
from whisper_ane.archive.outputs import USUAL_FORMATS
from whisper_ane.transcribe.options import transcribe_options

PEERS = {"whisper": "transcribe.py", "mlx_whisper": "cli.py"}


def source_of(package, file):
    spec = importlib.util.find_spec(package)
    if spec is None:
        pytest.skip(f"{package} is not installed")
    return ast.parse(Path(spec.submodule_search_locations[0], file).read_text())


def peer_parser(package):
    """Runs only the `add_argument` calls, as importing the package needs torch or MLX."""
    tables = {}
    for node in source_of(package, "tokenizer.py").body:
        if isinstance(node, ast.Assign) and node.targets[0].id in ("LANGUAGES", "TO_LANGUAGE_CODE"):
            exec(ast.unparse(node), tables)
    names = {
        **tables,
        "parser": argparse.ArgumentParser(),
        "torch": mock.Mock(),
        "valid_model_name": str,
        "str2bool": str,
        "optional_int": lambda text: None if text == "None" else int(text),
        "optional_float": lambda text: None if text == "None" else float(text),
    }
    for node in ast.walk(source_of(package, PEERS[package])):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "parser.add_argument":
            exec(ast.unparse(node), names)
    return names["parser"]


def values_for(action):
    if action.choices:
        return list(action.choices)[:: 1 if len(action.choices) < 10 else 50]
    if isinstance(action.default, bool):
        return ["True", "False"]
    values = [action.default] if isinstance(action.default, str | int | float) else []
    if action.type is not str and action.type is not None:
        values.append(1 if action.dest == "length_penalty" else 2)
        values += [] if action.type in (int, float) else ["None"]
    return [str(value) for value in values] or ["name"]


@pytest.mark.slow
@pytest.mark.parametrize("package", PEERS)
def test_each_flag_alone_with_each_kind_of_value(command, reader, make, package):
    make("a.wav")
    parser = peer_parser(package)
    assert len(parser._actions) > 25
    for action in parser._actions[2:]:
        for flag in action.option_strings:
            for value in values_for(action):
                line = ["a.wav", flag, value]
                theirs = vars(parser.parse_args(line))[action.dest]
                command("run", shlex.join(line))
                if action.dest in reader.options.keys() - {"verbose", "fp16", "temperature"}:
                    meant = {action.dest: theirs, "word_timestamps": theirs != "False"}
                    meant.setdefault("beam_size", 5)
                    assert reader.options[action.dest] == transcribe_options(meant)[action.dest]


@pytest.mark.parametrize("package", PEERS)
def test_their_languages(package):
    for language in peer_parser(package)._option_string_actions["--language"].choices:
        assert len(transcribe_options({"language": language})["language"]) == 1


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        ("", []),
        ("--word_timestamps True --max_line_width 20", [f"a.{name}" for name in USUAL_FORMATS]),
        ("--highlight_words False --max_line_count 0", []),
        ("--verbose False", [f"a.{name}" for name in USUAL_FORMATS]),
        ("--output-name talk", ["talk.txt"]),
        ("--output-name talk.srt -f srt", ["talk.srt"]),
        ("b.wav --output-name talk", ["talk.txt", "talk (2).txt"]),
    ],
)
def test_flags_that_are_about_files_get_files(command, reader, make, tmp_path, flags, files):
    make("a.wav"), make("b.wav")
    command("run a.wav", flags)
    assert set(os.listdir(tmp_path)) - {"a.wav", "b.wav", "home"} == set(files)


@pytest.mark.parametrize(
    ("flags", "options", "notice"),
    [
        ("--patience 2", {"beam_size": 5, "patience": 2}, None),
        ("--patience 2 --beam_size 3", {"beam_size": 3}, None),
        ("--hallucination_silence_threshold 2", {"word_timestamps": True}, None),
        (
            "--hallucination_silence_threshold 2 --word_timestamps False",
            {"hallucination_silence_threshold": None},
            "--hallucination-silence-threshold has no effect without --word-timestamps",
        ),
        ("-f txt --max_line_width 20", {}, "subtitle options have no effect"),
        ("--temperature 0.5", {"temperature": [0.5, 0.7, 0.9]}, None),
        ("--temperature_increment_on_fallback None", {"temperature": [0]}, None),
        ("--threads -1", {}, None),
    ],
)
def test_what_a_flag_implies(command, reader, make, flags, options, notice):
    make("a.wav")
    shown = command("run a.wav", flags).stderr
    assert {name: reader.options[name] for name in options} == options
    assert notice in shown if notice else shown == ""


def test_an_english_only_model_warns_and_goes_on(command, reader, make):
    reader.languages = ["en"]
    done = command("run", make("a.wav"), "--language German --task translate")
    assert (reader.options["language"], reader.options["task"]) == (["en"], None)
    assert done.stderr.count("knows only English") == 2 and done.stdout == "Some words.\n"


@pytest.mark.slow
def test_an_mlx_whisper_line(command, tiny_cpu_path, home, tmp_path):
    (home / "models").mkdir(parents=True)
    (home / "models/tiny").symlink_to(tiny_cpu_path)
    command("run", TRAIN, "--model mlx-community/whisper-tiny --output-name talk --threads 1")
    assert words((tmp_path / "talk.txt").read_text()) == TRAIN_WORDS


@pytest.mark.slow
def test_an_openai_whisper_line(transcribe, tmp_path):
    flags = """--output_dir out --output_format all --language English --word_timestamps True
    --fp16 False --device cpu --verbose False --beam_size 2 --best_of 5 --patience 1
    --task transcribe --temperature 0 --suppress_tokens -1 --condition_on_previous_text False
    --logprob_threshold -1.0
    --highlight_words True --max_line_width 30 --max_line_count 1 --threads 0 --clip_timestamps 0"""
    done = transcribe(TRAIN, flags)
    assert done.stdout == "" and done.stderr.count("has no effect") == done.stderr.count("\n") == 2
    assert set(os.listdir(tmp_path / "out")) >= {f"sample.{name}" for name in USUAL_FORMATS}
    stored = json.loads((tmp_path / "out/sample.json").read_text())
    assert stored["language"] == "en" and stored["segments"][0]["words"][0]["word"] == " The"
    assert "<u>train</u>" in (tmp_path / "out/sample.vtt").read_text()
