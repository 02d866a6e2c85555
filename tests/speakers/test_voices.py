"""Known voices, with real models and real calls."""

import json
import pickle
import shutil
import stat

import numpy as np
import pytest

from tests.support import RATE, THANKS, WEATHER, clip, recordings, silence
from whisper_ane import AudioError, OptionError, StorageError, load_audio, rename_speakers, render
from whisper_ane.cli import main
from whisper_ane.speakers.voices import Voices, with_stored_voices

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("speaker_model")]
OPTIONS = {"language": "en", "diarize": True}
ANA, BEN = "hvb17", "hvb47"


def call(name):
    return next(item for item in recordings("calls") if name in item.path)


def speech_of(who, item):
    audio = load_audio(item.path)
    own = [audio[int(a * RATE) : int(b * RATE)] for a, b, speaker in item.turns if speaker == who]
    return np.concatenate(own)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size]


@pytest.fixture(scope="module")
def named(tiny, speaker_model):
    """A call between Ana and Ben, where she is known from another, and so is someone else."""
    voices = {"Ana": speech_of(ANA, call("3715af35")), "Cy": speech_of("hvb0", call("22c51872"))}
    return tiny.transcribe(call("411127c6").path, **OPTIONS, voices=voices)


def test_a_known_person_gets_her_name_and_a_stranger_gets_none(named):
    turns, seen = call("411127c6").turns, []
    for word in (word for segment in named.segments for word in segment.words):
        people = {who for start, end, who in turns if start < word.end and word.start < end}
        if len(people) == 1:
            seen.append(word.speaker == {ANA: "Ana", BEN: "SPEAKER_00"}[people.pop()])
    assert len(seen) > 50 and np.mean(seen) > 0.95
    assert {turn.speaker for turn in named.turns} == {"Ana", "SPEAKER_00"}
    assert "Cy" not in render(named, "json") and "embedding" not in render(named, "json")


def test_a_named_transcript_teaches_later_runs(named, tiny_ggml, home, tmp_path, capsys):
    def command(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    transcript = tmp_path / "call.json"
    transcript.write_text(render(rename_speakers(named, {"SPEAKER_00": "Ben"}), "json"))
    command("voices", "add", "--from", transcript)
    assert [line.split()[0] for line in command("voices").splitlines()] == ["Ana", "Ben"]
    later = call("22c51872").path
    command("run", later, "-m", tiny_ggml, "--diarize", "-f", "json", "-o", tmp_path / "out")
    (written,) = (tmp_path / "out").glob("[!.]*.json")
    speakers = {turn["speaker"] for turn in json.loads(written.read_text())["turns"]}
    assert speakers == {"Ben", "SPEAKER_00"}
    number = str(Voices()["Ben"].embedding[0])[:10].encode()
    assert [path for path in files_in(tmp_path) if number in path.read_bytes()] == [Voices().path]


def test_the_store_is_private_and_forgets_for_good(home):
    voices = Voices()
    assert with_stored_voices({"diarize": True}) == {"diarize": True} and not home.exists()
    assert voices.add(" Zoe\u0308  Li ", WEATHER) == "Zoë Li"
    seconds = voices["Zoë Li"].seconds
    assert Voices().add("ZOË LI", clip(WEATHER)) == "Zoë Li"
    assert Voices()["Zoë Li"].seconds == pytest.approx(2 * seconds)

    modes = [stat.S_IMODE(path.stat().st_mode) for path in (voices.path, voices.path.parent)]
    stored = json.loads(voices.path.read_text())
    assert modes == [0o600, 0o700] and stored["format_version"] == 1
    assert stored["voices"]["Zoë Li"]["model"].endswith(".onnx")
    options = with_stored_voices({"diarize": True})
    assert pickle.loads(pickle.dumps(options)) == options and "embedding" not in repr(options)
    assert with_stored_voices({}) == {}
    assert with_stored_voices({"diarize": True, "voices": {}})["voices"] == {}

    shutil.copy(voices.path, voices.path.with_name(".voices.partial"))  # as a crash leaves it
    voices.remove("zoë li")
    assert not files_in(home) and not Voices()
    with pytest.raises(OptionError, match="no voice named"):
        voices.remove("Zoë Li")


def test_a_voice_from_another_model_names_nobody(tiny, tmp_path, caplog):
    voice = {"model": "old.onnx", "model_sha256": "0", "seconds": 9, "embedding": [0.1] * 192}
    (tmp_path / "voices.json").write_text(
        json.dumps({"format_version": 1, "voices": {"Al": voice}})
    )
    result = tiny.transcribe(THANKS, **OPTIONS, voices=Voices(tmp_path))
    assert result.segments[0].speaker == "SPEAKER_00" and "old.onnx" in caplog.text
    with pytest.raises(OptionError, match="another speaker model"):
        Voices(tmp_path).add("Al", WEATHER)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format_version": 2}', "newer"),
        (b'{"format_version": 1}', "damaged"),
        (b"\xff", "damaged"),
    ],
)
def test_a_store_that_cannot_be_read_is_refused(tmp_path, content, message):
    (tmp_path / "voices.json").write_bytes(content)
    with pytest.raises(StorageError, match=message):
        Voices(tmp_path)


def test_what_is_not_one_person_s_voice_is_refused(tiny, named, tmp_path):
    voices = Voices(tmp_path)
    for name in ("", "SPEAKER_01", "a\0b", "x" * 101, 7):
        with pytest.raises(OptionError, match="cannot be named"):
            voices.add(name, WEATHER)
    with pytest.raises(AudioError, match="2 people speak"):
        voices.add("Ana", load_audio(named.audio)[: 20 * RATE])
    with pytest.raises(AudioError, match=r"Ana in voices\. Ana speaks for only 0\.0 s"):
        tiny.transcribe(THANKS, diarize=True, voices={"Ana": silence(3)})
    with pytest.raises(OptionError, match="No speaker in that transcript has a name"):
        voices.add_from(rename_speakers(named, {"Ana": "Speaker 2"}))
    replaced = named.with_segments(named.segments)
    for replaced.audio, message in ((str(THANKS), "not the recording"), ("gone.wav", "not there")):
        with pytest.raises(AudioError, match=message):
            voices.add_from(replaced)
    assert not files_in(tmp_path)


@pytest.mark.parametrize("words", ["add", "add Ana", "remove", "list Ana", "add Ana a --from b"])
def test_the_command_explains_its_forms(home, capsys, words):
    assert main(["voices", *words.split()]) != 0
    assert "add NAME AUDIO" in capsys.readouterr().err
