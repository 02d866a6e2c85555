"""`diarize=True`, with real models and real voices."""

import hashlib
import json
import sys
import threading
from itertools import groupby

import numpy as np
import pytest
from pyannote.core import Annotation, Segment
from pyannote.metrics.diarization import DiarizationErrorRate

from tests.support import RATE, THANKS, cli, fault, noise, python, recordings
from whisper_ane import ModelError, OptionError, load_audio, load_result, render
from whisper_ane.common.control import Control
from whisper_ane.speakers import diarizer, models
from whisper_ane.transcribe.journal import Journal

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("speaker_model")]
SECONDS = 70
OPTIONS = {"language": "en", "diarize": True}


def annotation(turns, seconds=SECONDS):
    found = Annotation()
    for number, (start, end, speaker) in enumerate(turns):
        found[Segment(start, end), number] = speaker
    return found.crop(Segment(0, seconds))


@pytest.fixture(scope="module")
def talk():
    item = next(i for i in recordings("conversation") if len({t[2] for t in i.turns}) == 3)
    return load_audio(item.path)[: SECONDS * RATE], annotation(item.turns)


@pytest.fixture(scope="module")
def whole(tiny, talk, speaker_model):
    return tiny.transcribe(talk[0], **OPTIONS)


def test_turns_words_and_segments_get_their_speakers(whole, talk):
    found, truth = annotation(turn.values() for turn in whole.turns), talk[1]
    metric = DiarizationErrorRate()
    errors = metric(truth, found, uem=truth.get_timeline().extent(), detailed=True)
    assert errors["confusion"] + errors["missed detection"] < 0.08 * errors["total"]
    assert errors["diarization error rate"] < 0.32  # the room's echo fills the reference's pauses
    assert found.labels() == ["SPEAKER_00", "SPEAKER_01", "SPEAKER_02"]  # the third has only 4 s
    names, right = metric.optimal_mapping(truth, found), []
    for segment in whole.segments:
        assert {word.speaker for word in segment.words} == {segment.speaker}
        for word in segment.words:
            if len(speakers := truth.crop(Segment(word.start, word.end)).labels()) == 1:
                right.append(speakers == [names[word.speaker]])
    assert len(right) > 100 and np.mean(right) >= 0.94
    assert json.loads(render(whole, "json"))["turns"] == whole.turns


def test_the_error_rate_of_a_whole_conversation(tiny):
    item = max(recordings("conversation"), key=lambda item: len({t[2] for t in item.turns}) == 4)
    diarize = tiny.engine.diarizer(None, Control()).diarize
    turns = diarize(iter([load_audio(item.path)]), Control()).turns()
    found, truth = annotation(turns, item.seconds), annotation(item.turns, item.seconds)
    assert DiarizationErrorRate()(truth, found, uem=Segment(0, item.seconds)) < 0.14
    # One of the four speaks for under a second.
    assert len(found.labels()) == sum(seconds > 1 for _, seconds in truth.chart()) == 3


@pytest.mark.parametrize("count", [None, 2])
def test_a_reader_keeps_one_label_and_short_replies_get_the_other(tiny, count):
    result = tiny.transcribe(
        fault("short_turns")[0], **OPTIONS, min_speakers=count, max_speakers=count
    )
    words = [word for segment in result.segments for word in segment.words]
    runs = [(who, len(list(run))) for who, run in groupby(words, lambda word: word.speaker)]
    assert [who for who, _ in runs] == ["SPEAKER_00", "SPEAKER_01"] * 3 + ["SPEAKER_00"]
    assert all(length <= 2 for _, length in runs[1::2])


def test_two_callers_who_sound_alike_are_told_apart(tiny):
    item = next(item for item in recordings("calls") if "4f179504" in item.path)
    turns = tiny.engine.diarizer(None, Control()).diarize(iter([load_audio(item.path)]), Control())
    errors = DiarizationErrorRate()(
        annotation(item.turns), annotation(turns.turns()), uem=Segment(0, SECONDS), detailed=True
    )
    assert len(turns.speakers) == 2 and errors["confusion"] < 0.03 * errors["total"]


def test_a_cancelled_run_resumes_without_redoing_its_work(tiny, talk, whole, tmp_path, monkeypatch):
    cancel, seen = threading.Event(), []

    def stop_part_way(progress):
        if progress.stage == "diarize" and progress.done:
            cancel.set()

    monkeypatch.setattr(diarizer, "_WINDOWS_PER_THREAD", 2)
    journal = Journal(tmp_path / "journal", "key")
    control = {"on_progress": stop_part_way, "cancel": cancel}
    assert tiny.transcribe(talk[0], **OPTIONS, **control, journal=journal).cancelled
    journal = Journal(tmp_path / "journal", "key")
    resumed = tiny.transcribe(talk[0], **OPTIONS, on_progress=seen.append, journal=journal)
    done = [progress.done for progress in seen if progress.stage == "diarize"]
    assert 0 < done[0] < done[-1] == SECONDS
    assert (resumed, resumed.turns) == (whole, whole.turns)


@pytest.mark.parametrize("audio", [np.zeros(1), np.zeros(RATE), noise(12, 0.01)], ids=len)
def test_without_speech_there_is_no_speaker(tiny, audio):
    result = tiny.transcribe(audio, diarize=True, min_speakers=2)
    assert (result.segments, result.turns) == ([], [])


def test_the_command_names_speakers_in_every_format(tiny_ggml, tmp_path):
    flags = ["--diarize", "--max-speakers", 1, "--speaker-names", "Ann", "-f", "all"]
    cli("run", THANKS, "-m", tiny_ggml, *flags, "-o", tmp_path)
    assert load_result(tmp_path / "thanks.json").segments[0].words[0].speaker == "Ann"
    texts = [path.read_text() for path in tmp_path.glob("thanks.*") if path.suffix != ".docx"]
    assert len(texts) >= 7 and all("Ann" in text for text in texts)


def test_a_missing_extra_or_model_is_refused_before_any_audio_is_read(tiny, monkeypatch):
    def begin(**options):
        tiny.segments("no such recording", diarize=True, **options)

    with pytest.raises(ModelError, match=r"nowhere\.onnx is not a file"):
        begin(speaker_model="nowhere.onnx")
    with pytest.raises(ModelError, match="as an ONNX model"):
        begin(speaker_model=THANKS)
    with pytest.raises(OptionError, match="above max_speakers"):
        begin(min_speakers=3, max_speakers=2)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ModelError, match=r"\[speakers\]"):
        begin()


def test_the_embedding_model_comes_from_the_hub_once_and_is_checked(mock_hub, speaker_model):
    file = models.EMBEDDING
    mock_hub.files[f"/{file.repository}/resolve/{file.revision}/{file.name}"] = speaker_model
    mock_hub.commit = file.revision
    source = """import sys
from whisper_ane.common.control import Control
from whisper_ane.speakers import models
models.EMBEDDING = models.EMBEDDING._replace(sha256=sys.argv[1])
try:
    print(models.find_embedding_model(None, Control()).stat().st_size)
except Exception as error:
    print(error)"""
    digest = hashlib.sha256(speaker_model.read_bytes()).hexdigest()
    unset = {"env": {models.MODEL_VARIABLE: ""}}
    assert int(python(source, digest, **unset).stdout) == speaker_model.stat().st_size
    mock_hub.requests.clear()
    assert "is damaged. Delete it" in python(source, "0" * 64, **unset).stdout
    assert not [request for request in mock_hub.requests if file.name in request]
