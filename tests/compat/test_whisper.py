"""compat.whisper against the installed openai-whisper."""

import dataclasses
import json
import warnings

import numpy as np
import pytest
import srt
import torch
import whisper as real

from tests.compat.support import parameters, shape_of
from tests.oracles import openai_tiny
from tests.support import THANKS, TRAIN, TRAIN_WORDS, WEATHER, clip, join, python, words
from whisper_ane import WhisperAneError
from whisper_ane.compat import whisper


@pytest.fixture
def model(tiny):
    return whisper.Whisper(tiny)


def mel_of(path):
    return whisper.log_mel_spectrogram(whisper.pad_or_trim(clip(path)))


@pytest.mark.slow
def test_the_readme_s_programs(run_readme, loaded, capsys):
    run_readme("openai-whisper", "whisper")
    text, language, decoded = capsys.readouterr().out.splitlines()
    assert words(text) == words(decoded) == TRAIN_WORDS
    assert language == "Detected language: en"
    assert [name for name, _ in loaded] == ["large-v3-turbo"] * 2


def test_names_signatures_and_defaults():
    for name in [
        "load_model",
        "transcribe",
        "load_audio",
        "pad_or_trim",
        "log_mel_spectrogram",
        "detect_language",
        "DecodingOptions",
    ]:
        assert parameters(getattr(whisper, name)) == parameters(getattr(real, name)), name
    for name in ("get_writer", "format_timestamp"):
        assert parameters(getattr(whisper.utils, name)) == parameters(getattr(real.utils, name))
    assert [p[:2] for p in parameters(whisper.decode)] == [p[:2] for p in parameters(real.decode)]
    for name in ("DecodingResult", "ModelDimensions"):
        ours, theirs = (dataclasses.fields(getattr(each, name)) for each in (whisper, real))
        assert {field.name for field in ours} == {field.name for field in theirs}
    for name in filter(str.isupper, vars(real.audio).keys() - {"F"}):
        assert getattr(whisper.audio, name) == getattr(real.audio, name)
    assert sorted(whisper.available_models()) == sorted(real.available_models())
    assert whisper.tokenizer.LANGUAGES == real.tokenizer.LANGUAGES
    assert whisper.tokenizer.TO_LANGUAGE_CODE.items() >= real.tokenizer.TO_LANGUAGE_CODE.items()


@pytest.mark.slow
def test_results_have_the_real_fields_types_and_values(model, capsys):
    reference_tiny = openai_tiny()
    options = {"word_timestamps": True, "fp16": False, "verbose": True}
    theirs = reference_tiny.transcribe(clip(TRAIN).copy(), language="en", **options)
    printed = capsys.readouterr().out
    ours = model.transcribe(str(TRAIN), language="en", **options)
    assert shape_of(ours) == shape_of(theirs)
    assert ours["text"] == theirs["text"]
    assert capsys.readouterr().out.partition("]")[2] == printed.partition("]")[2]

    mel = mel_of(TRAIN)
    theirs = real.decode(reference_tiny, torch.from_numpy(mel.numpy()), fp16=False)
    ours = whisper.decode(model, mel)
    assert (ours.text, ours.language, ours.language_probs) == (theirs.text, "en", None)
    assert ours.avg_logprob == pytest.approx(theirs.avg_logprob, abs=0.03)
    for name in vars(theirs).keys() - {"audio_features"}:
        assert shape_of(getattr(ours, name)) == shape_of(getattr(theirs, name))

    their_token, theirs = reference_tiny.detect_language(theirs.audio_features)
    our_token, ours = model.detect_language(ours.audio_features)
    assert our_token.item() == their_token.item()
    assert ours == pytest.approx(theirs, abs=0.01)
    assert (model.is_multilingual, model.num_languages) == (True, reference_tiny.num_languages)


@pytest.mark.parametrize(("n_mels", "padding"), [(80, 0), (128, 1234)])
def test_the_spectrogram(n_mels, padding):
    samples = np.stack([clip(TRAIN)[:20_001], clip(WEATHER)[:20_001]])
    for audio in (samples, samples[0]):
        theirs = real.log_mel_spectrogram(audio, n_mels, padding).numpy()
        ours = whisper.log_mel_spectrogram(torch.from_numpy(audio), n_mels, padding)
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_small_functions():
    array = np.arange(12).reshape(3, 4)
    for length, axis in [(2, 0), (5, 0), (2, -1), (4, -1), (6, 1)]:
        expected = real.pad_or_trim(array, length, axis=axis)
        np.testing.assert_array_equal(whisper.pad_or_trim(array, length, axis=axis), expected)
    for arguments in [(0,), (59.9996,), (3725.5,), (1.5, True, ",")]:
        assert whisper.utils.format_timestamp(*arguments) == real.utils.format_timestamp(*arguments)
    assert len(whisper.load_audio(TRAIN, 8000)) == pytest.approx(len(clip(TRAIN)) / 2, abs=1)


@pytest.mark.slow
def test_a_batch_gives_lists(model):
    batch = torch.from_numpy(np.stack([mel_of(TRAIN), mel_of(THANKS)]))
    results = model.decode(batch, whisper.DecodingOptions(language="en"), without_timestamps=True)
    assert [words(result.text) for result in results] == [TRAIN_WORDS, ["thank", "you"]]
    assert model.decode(results[0].audio_features, task="lang_id").language_probs["en"] > 0.9


def test_writers_agree_with_the_real_ones(tmp_path):
    segments = [
        {"start": 0.0, "end": 2.0, "text": " Hello there."},
        {"start": 4.0, "end": 6.5, "text": " Grüß Gott."},
    ]
    result = {"text": " Hello there. Grüß Gott.", "segments": segments, "language": "de"}
    options = {"max_line_width": None, "max_line_count": None, "highlight_words": False, "x": 1}
    files = {}
    for package in (whisper, real):
        (folder := tmp_path / package.__name__).mkdir()
        package.utils.get_writer("all", str(folder))(result, "talks/a.b.mp3", options)
        files[package] = {file.name: file.read_text("utf-8") for file in folder.iterdir()}
    ours, theirs = files[whisper], files[real]
    assert ours.keys() == theirs.keys()
    assert (ours["a.b.txt"], ours["a.b.tsv"]) == (theirs["a.b.txt"], theirs["a.b.tsv"])
    assert list(srt.parse(ours["a.b.srt"])) == list(srt.parse(theirs["a.b.srt"]))
    assert json.loads(ours["a.b.json"]) == result

    whisper.utils.get_writer("srt", tmp_path)(result, "a.mp3", max_words_per_line=1)
    assert len(list(srt.parse((tmp_path / "a.srt").read_text("utf-8")))) == 4


def test_a_device_never_chooses_the_encoder_and_says_so_once(loaded):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        whisper.load_model("base", "cpu").to("cuda").eval()
        whisper.load_model("base", device=torch.device("cpu"))
    assert [str(each.message).split()[0] for each in caught] == ["device"]
    assert caught[0].filename == __file__
    assert loaded == [("base", {"threads": None})] * 2


def test_what_whisper_passes_over_is_no_error(model, tiny, monkeypatch):
    monkeypatch.setattr(tiny, "languages", ["en"])
    odd = {
        "language": "de",
        "task": "translate",
        "hallucination_silence_threshold": 2,
        "prompt": "a",
    }
    with pytest.warns(UserWarning) as caught:
        result = model.transcribe(THANKS, vad=True, **odd)
    assert {str(each.message).split()[0] for each in caught} == set(odd)
    assert words(result["text"]) == ["thank", "you"]
    assert model.transcribe(np.zeros(0, np.float32))["segments"] == []


def test_errors_are_the_ones_that_programs_catch(model):
    for call in (lambda: whisper.load_model("tinny"), lambda: model.transcribe("missing.mp3")):
        with pytest.raises(RuntimeError) as caught:
            call()
        assert isinstance(caught.value, WhisperAneError)


@pytest.mark.slow
def test_all_three_run_without_torch_or_the_peers(tiny_ggml):
    program = """
import sys
sys.modules.update(dict.fromkeys(["torch", "whisper", "faster_whisper", "ctranslate2", "mlx"]))
from whisper_ane.compat import faster_whisper, mlx_whisper, whisper
path, audio = sys.argv[1:]
mel = whisper.log_mel_spectrogram(whisper.pad_or_trim(whisper.load_audio(audio)))
print(whisper.load_model(path, "cpu").decode(mel).text)
print(mlx_whisper.transcribe(audio, path_or_hf_repo=path, vad=True)["text"])
model = faster_whisper.WhisperModel(faster_whisper.download_model(path), cpu_threads=1)
print(next(model.transcribe(audio, vad_filter=True)[0]).text)
"""
    assert words(python(program, tiny_ggml, THANKS).stdout) == ["thank", "you"] * 3


@pytest.mark.parametrize(
    "asked",
    [
        {"multilingual": True, "language": "German", "task": "translate"},
        {"multilingual": True, "language": "yue", "num_languages": 100},
        {"multilingual": False},
    ],
)
def test_the_tokenizer(asked):
    ours, theirs = (each.tokenizer.get_tokenizer(**asked) for each in (whisper, real))
    for name in {*dir(theirs)} - {"encoding", "language_token"}:
        if name.startswith("all_"):  # there they come in the order of a set
            assert sorted(getattr(ours, name)) == sorted(getattr(theirs, name))
        elif not name.startswith("_") and not callable(getattr(type(theirs), name, None)):
            assert getattr(ours, name) == getattr(theirs, name), name
    text = "<|0.00|> Grüß Gott, it's 9.30: 你好吗? 🙂<|1.08|><|endoftext|>"
    tokens = ours.encode(text, allowed_special="all")
    assert tokens == theirs.encode(text, allowed_special="all")
    assert (ours.decode(tokens), ours.decode_with_timestamps(tokens)) == (
        theirs.decode(tokens),
        text,
    )
    assert ours.split_to_word_tokens(tokens) == theirs.split_to_word_tokens(tokens)


def test_the_vocabulary_is_the_same_from_a_model_and_from_the_hub(base_path, home):
    read = whisper.tokenizer._vocabulary.__wrapped__
    from_hub = read(True)
    (home / "models").mkdir(parents=True)
    (home / "models/small").symlink_to(base_path)
    assert read(True)[:50257] == from_hub[:50257]


def test_its_defaults_reach_the_model_and_clips_come_in_any_order(model, tiny, monkeypatch):
    seen, segments = [], tiny.segments
    monkeypatch.setattr(tiny, "segments", lambda a, **o: seen.append(o) or segments(a, **o))
    result = model.transcribe(join(TRAIN, 1, THANKS), clip_timestamps="5.5,9,3,2,0,5.3")
    assert words(result["text"]) == ["thank", "you", *TRAIN_WORDS]
    assert [segment["id"] for segment in result["segments"]] == [0, 1]
    exact = {"vad": False, "beam_size": None, "without_timestamps": False, "multilingual": False}
    assert seen[0].items() >= exact.items() and seen[0]["merge_frames"] is False
    assert words(tiny.tokenizer.decode(seen[1]["initial_prompt"])) == ["thank", "you"]
