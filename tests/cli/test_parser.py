"""Spellings, abbreviations, help, messages and completion."""

import argparse
import shlex
from pathlib import Path
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import run, tool
from whisper_ane import OptionError, __version__
from whisper_ane.cli.commands import COMMANDS, parser_of
from whisper_ane.cli.terminal import wrap
from whisper_ane.cli.transcription_flags import add_transcription_flags, given_transcription_options
from whisper_ane.common.options import Number, Option, options_of
from whisper_ane.transcribe.options import TranscribeOptions, transcribe_options


def parse(line):
    return vars(parser_of("run").parse(line.split()))


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("--word_timestamps True a.wav", {"word_timestamps": True}),
        ("--word-timestamps a.wav", {"word_timestamps": True}),
        ("--word a.wav", {"word_timestamps": True}),
        ("--word False a.wav", {"word_timestamps": False}),
        ("a.wav --word=false", {"word_timestamps": False}),
        ("--no-va a.wav", {"vad": False}),
        ("--no_vad a.wav", {"vad": False}),
        ("--vad --initial-prompt False a.wav", {"vad": True, "initial_prompt": "False"}),
        ("--initial_prompt=--beam_size a.wav", {"initial_prompt": "--beam_size"}),
        ("--suppress_tokens -1,50 a.wav", {"suppress_tokens": "-1,50"}),
        ("--logprob -1e-1 a.wav", {"logprob_threshold": "-1e-1"}),
        ("--no-s 0.5 a.wav", {"no_speech_threshold": "0.5"}),
        ("--dev cpu a.wav", {"device": "cpu"}),
        ("--mod tiny -lde a.wav", {"model": "tiny", "language": "de"}),
        ("--skip_existing a.wav --no_audio", {"skip_existing": True, "no_audio": True}),
        ("a.wav -f srt b.wav --vad c.wav", {"audio": ["a.wav", "b.wav", "c.wav"]}),
        ("--vad -- -a.wav --b_c.wav True", {"audio": ["-a.wav", "--b_c.wav", "True"]}),
        ("a.wav -f txt -- -b.wav", {"audio": ["a.wav", "-b.wav"]}),
        ("a.wav -f txt -", {"audio": ["a.wav", "-"]}),
        ("a.wav -f SRT,txt -f vtt", {"formats": ["SRT,txt", "vtt"]}),
    ],
)
def test_spellings(line, meaning):
    expected = {"audio": ["a.wav"], **meaning}
    assert {name: parse(line)[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run a.wav --beam-sise 5", "Did you mean --beam-size?"),
        ("run a.wav --max 5", "--max could mean any of"),
        ("run a.wav --vad=maybe", "--vad takes True or False"),
        ("run a.wav --beam_size 0", "--beam-size cannot be '0'. Give a whole number from 1"),
        ("run a.wav --temperature hot", "--temperature cannot be 'hot'"),
        ("run a.wav --language Klingon", "Klingon"),
        ("run a.wav --threads many", "give a whole number"),
        ("run a.wav -f doc", "--output-format cannot be ['doc']. Give one or more of txt"),
        ("run a.wav --skip-existing", "Add --output-format"),
        ("run a.wav --output-name out/", "--output-name cannot be"),
        ("run a.wav --hotwords-file none.txt", "Cannot read none.txt"),
        ("run a.wav --model", "--model needs a value"),
        ("run a.wav --min-speakers 2", "--min-speakers needs --diarize."),
        ("run a.wav --diarize --channels separate", "--diarize and --channels separate are"),
        ("run a.wav --redact (", "--redact"),
        ("run a.wav --redact numbers --debug", "--debug may show words"),
        ("search ?! .", "no letters or digits"),
        ("search word nowhere", "nowhere does not exist"),
        ("run", "See `whisper-ane run --help`"),
        ("listen --beam-size 0", "--beam-size cannot be"),
        ("listen - --device 1", "Choose one"),
        ("doctor a b", "one argument too many"),
        ("rnu a.wav", "Use run."),
        ("a.wav", "whisper-ane run a.wav"),
    ],
    ids=lambda text: text[:40],
)
def test_wrong_usage_is_one_line_and_status_2(command, make, home, line, message):
    make("a.wav")
    shown = command(line, status=2).stderr
    assert message in shown and shown.count("\n") == 1 and len(shown) < 400
    assert not home.exists()


_WORDS = st.sampled_from(
    [*parser_of("run").flags, "a.wav", "True", "False", "None", "-1", "0.5", "3", "", "-", "--"]
).filter(lambda word: not word.startswith(("-h", "--help")))
_PIECES = st.tuples(_WORDS, st.integers(4, 40), st.sampled_from(["", "", "", "=1", "=True", "="]))


@settings(max_examples=150)
@given(st.lists(_PIECES, max_size=5))
def test_any_line_is_understood_or_refused_with_a_message(pieces):
    words = ["a.wav", *(word[:length] + value for word, length, value in pieces)]
    before = list(words)
    try:
        arguments = parser_of("run").parse(words)
        transcribe_options(given_transcription_options(arguments, TranscribeOptions))
    except OptionError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert arguments.audio[0] == "a.wav"
    assert words == before


def test_every_option_is_a_flag_with_its_own_explanation(command):
    shown = " ".join(command("run --help-all").stdout.replace("[no-]", "").split())
    for name, option in options_of(TranscribeOptions).items():
        if name not in ("sample_rate", "voices"):
            assert f"--{name.replace('_', '-')} " in shown
        if name not in ("sample_rate", "voices", "temperature", "verbose", "replacements"):
            assert option.help in shown


def test_a_new_option_needs_no_code_here():
    class Later(TranscribeOptions, total=False):
        new_limit: Annotated[int, Option(3, Number(), "up to 100%")]

    parser = argparse.ArgumentParser()
    add_transcription_flags(parser, Later)
    arguments = parser.parse_args(["--new-limit", "5"])
    assert given_transcription_options(arguments, Later)["new_limit"] == "5"
    assert "up to 100% (3)" in parser.format_help()


def test_help_is_short_and_starts_with_examples(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shown = command("run --help").stdout
    lines = shown.splitlines()
    assert len(lines) <= 50 and max(map(len, lines)) < 80
    assert shown.index("examples:") < shown.index("--output-format") < shown.index("--beam-size")
    assert command("help run").stdout.strip() == shown.strip()


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_whose_examples_parse(command, name):
    assert name in command("--help").stdout
    assert command(name, "--help").stdout.startswith(f"usage: whisper-ane {name}")
    assert command(name, "--help-all").stdout.startswith(f"usage: whisper-ane {name}")
    parser = parser_of(name)
    for example in parser.examples:
        line = example.partition(f"whisper-ane {name}")[2].split("#")[0].split(">")[0]
        parser.parse(shlex.split(line))


def test_version(command):
    assert command("--version").stdout == f"whisper-ane {__version__}\n"


def test_a_file_that_is_named_like_an_option_keeps_its_name(command, home):
    assert "error: beam_size does not exist" in command("run beam_size", status=1).stderr


@given(st.integers(20, 100))
def test_messages_wrap_between_words(width):
    message = "Cannot use /a/long-path/to-a-file. Run `whisper-ane generate --force` with --no-vad."
    wrapped = wrap(message, width)
    assert wrapped.split() == message.split() and "`whisper-ane generate --force`" in wrapped
    assert all(len(line) <= max(width, 32) for line in wrapped.splitlines())


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("li", "listen"),
        ("run --output-f", "--output-format"),
        ("run --model tu", "turbo"),
        ("run -f sr", "srt"),
        ("run ta", "talk.wav"),
    ],
)
def test_bash_completes(command, make, tmp_path, typed, offered):
    make("talk.wav")
    script = make("completion.bash", command("completion bash").stdout)
    press_tab = f"""source {script}
        COMP_WORDS=(whisper-ane {typed}); COMP_CWORD={len(typed.split())}
        $(complete -p whisper-ane | sed 's/.*-F //; s/ .*//')
        echo "${{COMPREPLY[@]}}" """
    assert run(tool("bash"), "-c", press_tab, cwd=tmp_path).stdout.split() == [offered]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_the_commands_and_flags(command, shell):
    script = command("completion", shell).stdout
    assert all(word in script for word in ("listen", "skip-existing", "turbo"))


def test_a_prompt_of_a_million_spaces(command):
    prompt = Path(" " * 1_000_000)  # as one word: splitting it as a shell does would take long
    assert "prompt cannot be" in command("run a.wav --initial-prompt", prompt, status=2).stderr
