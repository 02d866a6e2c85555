"""compat.faster_whisper against the installed faster-whisper."""

import dataclasses
import inspect
import logging
import typing
import warnings

import faster_whisper as real
import numpy as np
import pytest

from tests.compat.support import MP3_WORDS, parameters
from tests.support import (
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    ffmpeg,
    join,
    words,
)
from whisper_ane.compat import faster_whisper

pytestmark = pytest.mark.slow

TYPES = ("Word", "Segment", "TranscriptionOptions", "TranscriptionInfo", "VadOptions")


@pytest.fixture
def model(loaded):
    return faster_whisper.WhisperModel("tiny")


def fits(value, hint):
    """Whether a value is of a type that the real package declares."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return list(vars(value)) == list(hints) and all(
            fits(getattr(value, name), hints[name]) for name in hints
        )
    if origin is typing.Union:
        return (value is None and type(None) in inner) or any(fits(value, each) for each in inner)
    if origin is list:
        return type(value) is list and all(fits(item, inner[0]) for item in value)
    if origin is tuple:
        return type(value) is tuple and all(map(fits, value, inner))
    return type(value) is hint


def test_signatures_defaults_and_fields():
    for name in ("decode_audio", "download_model", "format_timestamp", "WhisperModel"):
        assert parameters(getattr(faster_whisper, name)) == parameters(getattr(real, name))
    for kind, method in [
        ("WhisperModel", "transcribe"),
        ("WhisperModel", "detect_language"),
        ("BatchedInferencePipeline", "transcribe"),
    ]:
        ours, theirs = (getattr(getattr(each, kind), method) for each in (faster_whisper, real))
        assert parameters(ours) == parameters(theirs)
    for name in TYPES:
        ours, theirs = (getattr(each.transcribe, name) for each in (faster_whisper, real))
        assert parameters(ours) == parameters(theirs)
    assert sorted(faster_whisper.__all__) == sorted(real.__all__)
    assert sorted(faster_whisper.available_models()) == sorted(real.available_models())


def test_the_readme_s_programs(run_readme, loaded, capsys, monkeypatch):
    monkeypatch.setattr(logging, "basicConfig", lambda: None)  # it would outlast this test
    run_readme("faster-whisper", "faster_whisper", until="## Model conversion")
    language, *lines = capsys.readouterr().out.splitlines()
    assert language.startswith("Detected language 'en' with probability 0.9")
    assert words("".join(line.partition("]")[2] for line in lines)) == MP3_WORDS * 4
    names = [name for name, _ in loaded]
    assert names == ["large-v3", "large-v3-turbo", "distil-whisper/distil-large-v3"]


def test_results_have_the_declared_types(model):
    audio = join(3, TRAIN, 3)
    segments, info = model.transcribe(audio, word_timestamps=True, vad_filter=True)
    assert inspect.isgenerator(segments)
    (segment,) = segments
    assert fits(segment, real.transcribe.Segment) and segment.id == 1
    assert words("".join(word.word for word in segment.words)) == TRAIN_WORDS
    hints = typing.get_type_hints(real.transcribe.TranscriptionInfo)
    for name in hints.keys() - {"transcription_options", "vad_options"}:
        assert fits(getattr(info, name), hints[name]), name
    assert info.all_language_probs[0] == ("en", info.language_probability)
    assert info.duration == len(audio) / 16_000
    assert info.duration_after_vad == pytest.approx(info.duration - 6, abs=1)
    assert info.transcription_options.temperatures == [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
    assert vars(info.vad_options) == vars(real.vad.VadOptions())


def test_arguments_reach_the_model(model, tiny, monkeypatch):
    seen = {}
    monkeypatch.setattr(tiny, "segments", lambda _, **options: seen.update(options) or [])
    given = {"log_prob_threshold": -2, "max_new_tokens": 9, "beam_size": 1, "hotwords": "OKR"}
    segments, info = model.transcribe(THANKS, "de", "translate", **given)
    assert not seen and not list(segments)  # nothing is decoded before it is asked for
    expected = {"language": "de", "task": "translate", "logprob_threshold": -2, "sample_len": 9}
    expected |= {"beam_size": None, "hotwords": "OKR", "vad": False, "best_of": 5}
    assert seen.items() >= expected.items() and seen["condition_on_previous_text"]
    assert (info.language, info.language_probability, info.all_language_probs) == ("de", 1, None)


def test_the_batched_pipeline_takes_clips(model):
    audio = join(TRAIN, 1, WEATHER)
    clips = [{"start": len(clip(TRAIN)) / 16_000 + 0.8, "end": len(audio) / 16_000}]
    pipeline = faster_whisper.BatchedInferencePipeline(model=model)
    (segment,), _ = pipeline.transcribe(audio, "en", clip_timestamps=clips, batch_size=128)
    assert words(segment.text) == WEATHER_WORDS and segment.words is None


def test_only_what_cannot_be_honoured_warns_and_only_once(loaded):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        faster_whisper.WhisperModel("tiny").transcribe(THANKS, "en")
        assert not caught
        for _ in range(2):
            model = faster_whisper.WhisperModel("tiny", "cpu", compute_type="int8", cpu_threads=3)
            model.transcribe(
                THANKS, "en", repetition_penalty=1.2, vad_parameters={"threshold": 0.3}
            )
    names = [str(each.message).split()[0] for each in caught]
    assert names == ["device", "compute_type", "repetition_penalty", "vad_parameters"]
    assert loaded[-1] == ("tiny", {"threads": 3})


def test_empty_audio_and_features(model):
    segments, info = model.transcribe(np.zeros(0, np.float32))
    assert (list(segments), info.duration) == ([], 0)
    features = real.feature_extractor.FeatureExtractor()(clip(TRAIN))
    assert model.detect_language(features=features)[0] == "en"


def test_local_files_only_downloads_nothing(home):
    with pytest.raises(ValueError, match="whisper-ane generate"):
        faster_whisper.WhisperModel("small", local_files_only=True)
    assert not list(home.glob("models/*"))


def test_decode_audio(tmp_path):
    merge = ["-filter_complex", "amerge", "-ar", 44_100]
    path = str(ffmpeg("-i", TRAIN, "-i", WEATHER, *merge, tmp_path / "call.wav"))
    for arguments in [(16_000, False), (16_000, True), (8000, True)]:
        ours = np.array(faster_whisper.decode_audio(path, *arguments))
        theirs = np.array(real.decode_audio(path, *arguments))
        assert ours.dtype == theirs.dtype and ours.shape == pytest.approx(theirs.shape, abs=1)
        length = min(ours.shape[-1], theirs.shape[-1])
        assert np.corrcoef(ours[..., :length].ravel(), theirs[..., :length].ravel())[0, 1] > 0.98
