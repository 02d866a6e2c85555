"""A page plays the recording that was transcribed, and only that much of it."""

import shutil

import numpy as np
import pytest

from scripts.speech_set import write_wav
from tests.output.helpers import sound_of, spoken
from tests.support import RATE, ROOT, TRAIN, WEATHER, clip, ffmpeg, noise
from whisper_ane import load_result, render
from whisper_ane.output.page import with_recording_of


def saved(result, path):
    path.parent.mkdir(exist_ok=True)
    path.write_text(render(result, "json"))
    return path


def sound_of_file(path, **settings):
    return sound_of(render(load_result(path), "html", **settings))


def test_another_recording_at_the_same_path_is_not_embedded(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    own = write_wav(tmp_path / "x.wav", clip(TRAIN))
    stored = saved(tiny.transcribe("x.wav", language="en"), tmp_path / "out/old.json")
    assert sound_of_file(stored) is not None and sound_of_file(stored, audio=False) is None
    assert not caplog.messages

    moved = own.rename(tmp_path / "moved.wav")
    write_wav(own, clip(TRAIN)[::-1])  # of the same name and length
    assert sound_of_file(stored) is None and "Name it with audio" in caplog.text
    assert sound_of_file(stored, audio=own) is not None

    moved.rename(tmp_path / "out/old.wav")
    assert np.corrcoef(sound_of_file(stored)[: 3 * RATE], clip(TRAIN)[: 3 * RATE])[0, 1] > 0.9


def test_a_page_can_keep_its_sound_through_an_edit():
    old, edited = render(spoken("Helo."), "html", audio=TRAIN), spoken("Hello.")
    assert with_recording_of(old, edited) == render(edited, "html", audio=TRAIN)


def test_result_json_1_knows_its_recording_by_the_exact_length(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = ROOT / "tests/data/result-1.json"
    assert len(sound_of_file(stored)) > 35 * RATE
    ffmpeg("-i", WEATHER, tmp_path / "two-windows.opus")
    assert sound_of_file(shutil.copy(stored, tmp_path)) is None


@pytest.mark.parametrize(("clips", "heard"), [("1,2,3,4", [1, 3]), ("4", [4, 5])])
def test_only_the_clips_are_embedded(tiny, tmp_path, clips, heard):
    path = write_wav(tmp_path / "x.wav", noise(6, 0.1))
    result = tiny.transcribe(path, language="en", clip_timestamps=clips)
    sound = sound_of_file(saved(result, tmp_path / "x.json"))
    seconds = sound[: len(sound) // RATE * RATE].reshape(-1, RATE)[:, 1600:-1600]
    assert list(np.flatnonzero(np.abs(seconds).max(1) > 1e-4)) == heard


def test_the_track_that_was_transcribed_is_embedded(tiny, tmp_path):
    path = ffmpeg(
        "-i", TRAIN, "-i", WEATHER, "-map", "0", "-map", "1", "-c:a", "flac", tmp_path / "x.mka"
    )
    stored = saved(tiny.transcribe(path, language="en", track=1), tmp_path / "x.json")
    for sound in (sound_of_file(stored), sound_of_file(stored, audio=WEATHER)):
        assert np.corrcoef(sound[: 3 * RATE], clip(WEATHER)[: 3 * RATE])[0, 1] > 0.9
