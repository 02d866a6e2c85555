"""Every command and flag of release 0.1.0 still works. The lists came from that release."""

import json
import shlex
import signal
import sys
from unittest import mock

import pytest

import whisper_ane
from tests.support import COMMAND, ROOT, THANKS, TRAIN, clip, start, words
from whisper_ane.cli.commands import parser_of

FLAGS = json.loads((ROOT / "tests/data/flags-0.1.0.json").read_text())  # each with its choices
RUNTIME = "--encoder cpu --compute-units auto --kernels auto --threads 1"
SPEECH = """-l de --language en --task transcribe --initial-prompt Well. --hotwords Okonkwo,Oslo
    --multilingual False --carry-initial-prompt --condition-on-previous-text True"""
LINES = {
    "run": f"""{RUNTIME} {SPEECH} -m base -o x --output-dir out -f srt --output-format txt,json
        --skip-existing --timings --verbose True --word-timestamps --highlight-words
        --max-line-width 20 --max-line-count None --max-words-per-line 1 --prepend-punctuations (
        --append-punctuations . --hallucination-silence-threshold 2 --vad --channels separate
        --track 0 --clip-timestamps 0,5 --beam-size 2 --patience 1 --length-penalty 1
        --temperature 0 --temperature-increment-on-fallback 0.5 --best-of 2 --seed 1
        --compression-ratio-threshold 2.4 --logprob-threshold None --no-speech-threshold 0.9
        --suppress-tokens -1,50 --prefix The --batch-size 2 --without-timestamps
        --no-without-timestamps --model-dir models --device cpu --fp16 False""",
    "listen": f"{RUNTIME} {SPEECH} -m base --sample-rate 16000 --sample-format f32le -",
    "serve": f"""{RUNTIME} -m base --host 127.0.0.1 --port 0 --api-key secret --workers 1
        --allow-origin http://localhost:3000 --max-upload-mb 1 --max-audio-seconds 9
        --max-queue 2""",
    "generate": """owner/name --name mine --revision v1 --decoder-weights f16 --force
        --encoder-weights f16 --no-cpu-encoder --skip-speech-check""",
    "export": "-o x --output mini.zip --format zip",
    "doctor": "--json",
    "bench": f"{RUNTIME} --runs 1 --json",
    "models": "list",
}


@pytest.mark.parametrize("name", FLAGS)
def test_the_lines_below_use_every_flag(name):
    # The tests add --model. The microphone's --device is used in test_listen.py.
    unused = FLAGS[name].keys() - LINES[name].split() - {"-h", "--help", "--model"}
    assert unused == ({"--device"} if name == "listen" else set())


@pytest.mark.parametrize("name", FLAGS)
def test_choices_remain(command, name):
    parser = parser_of(name)
    assert command(name, "-h").stdout == command(name, "--help").stdout
    for flag, choices in FLAGS[name].items():
        assert set(choices or ()) <= set(parser.flags[flag].choices or ())


@pytest.mark.slow
def test_run(command, tiny_ggml, home, texts_in):
    done = command("run", TRAIN, LINES["run"], "--model", tiny_ggml)
    assert done.stdout.startswith("[00:00:00.") and "times real time" in done.stderr
    assert texts_in("out").keys() == {"sample.srt", "sample.txt", "sample.json"}
    assert "news" in words(texts_in("out")["sample.txt"]) and "<u>" in texts_in("out")["sample.srt"]


@pytest.mark.slow
def test_listen(command, tiny_ggml, tmp_path, monkeypatch):
    clip(THANKS).tofile(tmp_path / "pcm")
    with open(tmp_path / "pcm") as pcm:
        monkeypatch.setattr(sys, "stdin", pcm)
        done = command("listen", LINES["listen"], "--model", tiny_ggml)
    assert words(done.stdout) == ["thank", "you"]


@pytest.mark.slow
def test_serve(tiny_ggml):
    import httpx

    with start(*COMMAND, "serve", *shlex.split(LINES["serve"]), "--model", tiny_ggml) as server:
        try:
            address = next(word for word in server.stderr.readline().split() if "http://" in word)
            headers = {"Authorization": "Bearer secret", "Origin": "http://localhost:3000"}
            reply = httpx.post(
                f"{address}/audio/transcriptions",
                headers=headers,
                files={"file": THANKS.read_bytes()},
                data={"model": "whisper-1"},
                timeout=120,
                trust_env=False,
            )
        finally:
            server.send_signal(signal.SIGINT)
    assert words(reply.json()["text"]) == ["thank", "you"]


def test_generate(command, monkeypatch):
    generate = mock.create_autospec(whisper_ane.generate, return_value="the/path")
    monkeypatch.setattr("whisper_ane.cli.generate.generate", generate)
    assert command("generate", LINES["generate"]).stdout == "the/path\n"
    expected = {"source": "owner/name", "name": "mine", "revision": "v1", "force": True}
    expected |= {"decoder_weights": "f16", "encoder_weights": "f16", "cpu_encoder": False}
    assert generate.call_args.kwargs.items() >= {**expected, "skip_speech_check": True}.items()


@pytest.mark.slow
def test_export_doctor_bench_and_models(command, mini_copy):
    command("export mini", LINES["export"])
    assert json.loads(command("bench mini.zip", LINES["bench"]).stdout)["results"][0]["encode_ms"]
    assert "mini" in json.loads(command("doctor mini", LINES["doctor"]).stdout)["models"]
    assert command("models", LINES["models"]).stdout.startswith("mini ")
    assert command("models path mini").stdout == f"{mini_copy}\n"
    assert command("models verify mini").stdout == "mini: ok\n"
    assert command("models remove mini").stdout == "mini: removed\n"
