"""A program for release 0.1.0: it calls every public name with every argument.

The commands and flags are in cli/test_first_release.py.
"""

import asyncio
import dataclasses
import io
import threading

import numpy as np
import pytest

import whisper_ane
from tests.support import THANKS, clip, words

pytestmark = pytest.mark.slow

SEARCH = {
    "language": ["en", "German"], "task": "transcribe", "beam_size": 2, "patience": 1.0,
    "length_penalty": 1.0, "best_of": 2, "seed": 1, "sample_len": 50, "prefix": None,
    "hotwords": ["Oslo"], "suppress_tokens": "-1", "suppress_blank": True,
    "without_timestamps": False, "max_initial_timestamp": 1.0,
}  # fmt: skip
WINDOW = {
    **SEARCH, "temperature": (0, 0.5), "compression_ratio_threshold": 2.4,
    "logprob_threshold": -1.0, "no_speech_threshold": 0.6, "initial_prompt": "Well.",
    "carry_initial_prompt": True, "condition_on_previous_text": True, "multilingual": False,
}  # fmt: skip
TRANSCRIBE = {
    **WINDOW, "vad": True, "word_timestamps": True, "prepend_punctuations": "(",
    "append_punctuations": ".", "hallucination_silence_threshold": 2, "clip_timestamps": [0, 5],
    "channels": "separate", "track": None, "sample_rate": 16_000, "batch_size": 2,
    "verbose": True, "fp16": False,
}  # fmt: skip
LAYOUT = {"max_line_width": 20, "max_line_count": 1, "max_words_per_line": 2}
CONTROL = {"on_progress": lambda progress: None, "cancel": threading.Event()}
SAID = ["thank", "you"]


def test_transcribing(tiny):
    audio = clip(THANKS)
    result = tiny.transcribe(audio=audio, **TRANSCRIBE, **CONTROL, journal=None)
    assert words(result.text) == SAID and result.keys() == {"text", "segments", "language"}
    assert (result.encoder, result.compute_units, result.cancelled) == ("cpu", [], False)
    assert result.duration == len(audio) / 16_000 and result.language == "en"
    assert isinstance(result.timings, whisper_ane.Timings) and result.timings.total > 0
    (segment,) = result.segments
    assert (segment.channel, segment.language, segment.label) == (None, None, "")
    assert segment.words[0].keys() == {"word", "start", "end", "probability"}

    segments = tiny.segments(audio=audio, **TRANSCRIBE, **CONTROL, journal=None)
    assert list(segments) == [segment] and segments.result() == result
    segments.close()
    assert asyncio.run(tiny.atranscribe(audio=audio, **TRANSCRIBE, **CONTROL)) == result


def test_the_halves_and_the_language(tiny):
    window = tiny.encode(samples=clip(THANKS), sample_rate=16_000, cancel=threading.Event())
    found = tiny.decode(window=window, **SEARCH, prompt="Well.", temperature=0, cancel=None)
    assert isinstance(window, whisper_ane.EncodedWindow)
    assert isinstance(found, whisper_ane.DecodingResult) and words(found.text) == SAID
    assert found.tokens and found.avg_logprob < 0 <= found.no_speech_prob < found.compression_ratio
    code, chances = tiny.detect_language(clip(THANKS), sample_rate=16_000, language=["en", "de"])
    assert code == tiny.detect_language(audio=window)[0] == "en" and chances.keys() == {"en", "de"}


def test_live_text(tiny):
    with tiny.stream(sample_rate=16_000, cancel=threading.Event(), **WINDOW) as live:
        assert isinstance(live, whisper_ane.LiveStream) and live.poll() == []
        live.feed(samples=clip(THANKS))
        live.finish()
        *_, last = updates = list(live)
    live.close()
    assert words("".join(update.committed for update in updates)) == SAID and live.is_set()
    assert dataclasses.astuple(last)[1:4] == ("", last.time, True)


def test_loading_generating_and_exporting(mini_source, mini_copy, tmp_path):
    weights = {"decoder_weights": "q8_0", "encoder_weights": "f16", "cpu_encoder": True}
    flags = {"revision": None, "skip_speech_check": True, "force": False}
    flags["short_windows"] = False  # a later argument, with which the bundle is already there
    path = whisper_ane.generate(source=mini_source, name="mini", **weights, **flags, **CONTROL)
    (archive,) = whisper_ane.export(model=path, output=tmp_path / "a.zip", format="zip", **CONTROL)
    for source in ("mini", path, archive, archive.read_bytes(), io.BytesIO(archive.read_bytes())):
        model = whisper_ane.load_model(
            source, "cpu", 1, kernels="auto", compute_units="auto", **CONTROL
        )
        assert isinstance(model, whisper_ane.Model) and (model.encoder, model.threads) == ("cpu", 1)
        assert model.name and model.identity and model.kernels and "en" in model.languages
    model.warm_up(**CONTROL)
    model.close()
    assert whisper_ane.Model(path, "cpu", 1, "auto", "auto").dimensions.n_mels == 80


def test_results_that_a_program_makes():
    segment = whisper_ane.Segment(0, 0, 0.0, 1.0, " Hi", [1], 0.0, -0.1, 1.0, 0.0)
    segment["words"] = [whisper_ane.Word(word=" Hi", start=0.0, end=1.0, probability=1.0)]
    assert whisper_ane.Segment.from_dict(dict(segment)) == segment
    result = whisper_ane.Result([segment], "en", 1.0, whisper_ane.Timings(), "cpu", ["ane"], False)
    for name in ("txt", "srt", "vtt", "tsv", "csv", "lrc", "json"):
        assert "Hi" in whisper_ane.render(result, format=name, **LAYOUT, highlight_words=True)
    assert not whisper_ane.Update(committed="a", tentative="b", time=1.0).is_utterance_end
    assert whisper_ane.Progress(stage="load", done=1, total=2, detail="weights").done == 1


def test_the_rest():
    assert len(whisper_ane.load_audio(audio=np.zeros(8000), sample_rate=8000)) == 16_000
    assert whisper_ane.freeze_support() is None and whisper_ane.__version__
    for name in ("Audio", "CoreML", "Model", "Option", "Storage"):
        assert issubclass(getattr(whisper_ane, f"{name}Error"), whisper_ane.WhisperAneError)
    assert issubclass(whisper_ane.Cancelled, whisper_ane.WhisperAneError)
