"""compat.faster_whisper against the installed faster-whisper."""

import dataclasses
import inspect
import logging
import typing
import warnings

import faster_whisper as real
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compat.support import parameters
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
    assert words("".join(line.partition("]")[2] for line in lines)) == TRAIN_WORDS * 4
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


@pytest.mark.parametrize("is_batched", [False, True])
def test_overlapping_and_unordered_clips_each_give_their_text(model, is_batched):
    audio, middle = join(THANKS, 1, WEATHER), len(clip(THANKS)) / 16_000 + 0.5
    spans = [(middle, len(audio) / 16_000), (0, middle), (0, middle)]
    options = {"language": "en", "beam_size": 1, "condition_on_previous_text": False}
    if is_batched:
        model = faster_whisper.BatchedInferencePipeline(model)
        options["clip_timestamps"] = [{"start": start, "end": end} for start, end in spans]
    else:
        options["clip_timestamps"] = [edge for span in spans for edge in span]
    segments = list(model.transcribe(audio, **options)[0])
    assert [words(each.text) for each in segments] == [WEATHER_WORDS, *[["thank", "you"]] * 2]
    assert [each.id for each in segments] == [1, 2, 3] and segments[0].start >= middle - 0.01


def test_hotwords_may_be_any_text(model):
    terms = " ".join(f"Kubernetes{n} infrastructure" for n in range(300))
    segments, info = model.transcribe(WEATHER, "en", beam_size=1, hotwords=terms)
    assert words("".join(segment.text for segment in segments)) == WEATHER_WORDS
    assert info.transcription_options.hotwords == terms


@pytest.mark.parametrize(
    "options",
    [{}, {"min_silence_duration_ms": 500, "speech_pad_ms": 30}, {"max_speech_duration_s": 7}],
)
def test_speech_timestamps_and_what_is_made_of_them(options):
    audio = join(2, TRAIN, 1, WEATHER, 4, THANKS, 1)
    ours, theirs = (
        each.vad.get_speech_timestamps(audio, **options) for each in (faster_whisper, real)
    )
    assert len(ours) == len(theirs) > 1 and {type(edge) for edge in ours[0].values()} == {int}
    for our_chunk, their_chunk in zip(ours, theirs, strict=True):  # its Silero is an older one
        assert our_chunk == pytest.approx(their_chunk, abs=1600)
    (pieces, places), (their_pieces, their_places) = (
        each.vad.collect_chunks(audio, ours) for each in (faster_whisper, real)
    )
    assert places == their_places and np.array_equal(pieces, their_pieces)
    maps = [each.vad.SpeechTimestampsMap(ours, 16_000) for each in (faster_whisper, real)]
    for second in range(14):
        assert maps[0].get_original_time(second) == maps[1].get_original_time(second)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.sampled_from([0.1, 0.4, 0.9]), st.integers(1, 12)), min_size=1),
    st.sampled_from([0, 100, 200]),
    st.sampled_from([0, 70, 250]),
    st.sampled_from([0, 30, 400]),
)
def test_equal_probabilities_give_equal_timestamps(stretches, shortest, silence, padding):
    probabilities = np.repeat(*zip(*stretches, strict=True)).astype(np.float32)
    audio = np.zeros(len(probabilities) * 512 - 100, np.float32)
    values = (0.5, None, shortest, np.inf, silence, padding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(faster_whisper.vad, "_probabilities", lambda _: probabilities)
        patch.setattr(real.vad, "get_vad_model", lambda: lambda _: probabilities)
        ours, theirs = (
            each.vad.get_speech_timestamps(audio, each.vad.VadOptions(*values))
            for each in (faster_whisper, real)
        )
    assert ours == theirs
