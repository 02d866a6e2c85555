"""Audio as people have it. Most files are compared with the samples that they were made from."""

import errno
import io
import os
import socket
import struct
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from scripts.speech_set import write_wav
from tests.support import (
    RATE,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    ffmpeg,
    join,
    run,
    tool,
    words,
)
from whisper_ane import AudioError, OptionError, WhisperAneError, load_audio
from whisper_ane.audio.suffixes import MEDIA_SUFFIXES

pytestmark = pytest.mark.slow


def likeness(found, expected):
    """The share of `expected` in `found`, at the best delay: codecs add one."""
    size = len(found) + len(expected)
    products = np.fft.irfft(np.fft.rfft(found, size) * np.fft.rfft(expected, size).conj())
    at = int(np.abs(products).argmax())
    part = np.roll(np.pad(found, (0, len(expected))), -at)[: len(expected)]
    return abs(products[at]) / (np.linalg.norm(part) * np.linalg.norm(expected))


def assert_is_train(found):
    assert found.dtype == np.float32
    assert abs(len(found) - len(clip(TRAIN))) < 0.25 * RATE
    assert likeness(found, clip(TRAIN)) > 0.9


@pytest.mark.parametrize(
    "recipe",
    [
        "a.mp3 -ar 44100 -ac 2", "a.m4a -ar 48000", "a.opus", "a.ogg -ar 22050", "a.wma -ar 44100",
        "a.flac -ar 96000 -sample_fmt s32", "a.wav -c:a pcm_u8", "a.wav -c:a pcm_s24le -ac 6",
        "a.wav -c:a pcm_f64le", "a.wav -c:a pcm_mulaw -ar 11025", "a.aiff", "a.caf -c:a alac",
        "a.ac3 -ar 48000 -ac 6", "a.wv -ac 8", "a.webm", "a.ts -ar 48000",
    ],
)  # fmt: skip
def test_containers_codecs_rates_and_layouts(recipe, tmp_path):
    name, *flags = recipe.split()
    assert_is_train(load_audio(ffmpeg("-i", TRAIN, *flags, tmp_path / name)))


@pytest.mark.parametrize(
    "name", ["http:x.wav", "concat:a|b.wav", "-x.wav", "%03d.png", "ü 日本\n.wav", "x.m3u8"]
)
def test_any_legal_file_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(TRAIN.read_bytes())
    assert_is_train(load_audio(name))


def test_tags_that_are_not_utf_8(tmp_path):
    data = ffmpeg("-i", TRAIN, "-metadata", "title=Cafe", tmp_path / "a.wav").read_bytes()
    assert_is_train(load_audio(data.replace(b"Cafe", "Café".encode("latin-1"), 1)))


def test_bytes_and_file_objects():
    data, after_a_header = TRAIN.read_bytes(), io.BytesIO(b"header" + TRAIN.read_bytes())
    after_a_header.seek(6)
    with TRAIN.open("rb") as file:
        for source in (data, bytearray(data), file, after_a_header):
            assert_is_train(load_audio(source))


def test_a_video_s_default_track_and_another(tmp_path):
    inputs = ["-f", "lavfi", "-i", "color=s=32x32:d=5", "-i", WEATHER, "-i", TRAIN]
    flags = [
        "-map",
        "0",
        "-map",
        "1",
        "-map",
        "2",
        "-disposition:a:0",
        "0",
        "-disposition:a:1",
        "default",
    ]
    video = ffmpeg(*inputs, *flags, tmp_path / "a.mkv")
    assert_is_train(load_audio(video))
    assert likeness(load_audio(video, track=0), clip(WEATHER)) > 0.9
    with pytest.raises(AudioError, match=r"no track 2\. Use 0 to 1"):
        load_audio(video, track=2)
    with pytest.raises(AudioError, match="no audio track"):
        load_audio(ffmpeg(*inputs[:4], tmp_path / "mute.mkv"))


@pytest.mark.parametrize("suffix", [".mp3", ".aac", ".ogg", ".ts"])
def test_a_rate_that_changes_part_way(suffix, tmp_path):
    first = ffmpeg("-i", TRAIN, "-ar", "44100", "-ac", "2", tmp_path / f"a{suffix}")
    second = ffmpeg("-i", WEATHER, "-ar", "24000", tmp_path / f"b{suffix}")
    found = load_audio(first.read_bytes() + second.read_bytes())
    assert min(likeness(found, clip(TRAIN)), likeness(found, clip(WEATHER))) > 0.9
    assert abs(len(found) - len(join(TRAIN, WEATHER))) < 0.5 * RATE


@pytest.mark.parametrize("claimed", [0, 2000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_header_with_an_untrue_length(claimed, tmp_path):
    data = bytearray(write_wav(tmp_path / "a.wav", clip(TRAIN)).read_bytes())
    data[4:8] = data[40:44] = struct.pack("<I", claimed)
    assert_is_train(load_audio(data))


@pytest.mark.parametrize("suffix", [".mp3", ".flac", ".ogg", ".aac", ".m4a", ".mka"])
def test_text_after_damage_is_recovered_with_a_warning(suffix, tiny, tmp_path, caplog):
    hum = 0.01 * np.random.default_rng(0).standard_normal(12 * RATE, np.float32)
    source = write_wav(tmp_path / "a.wav", join(TRAIN, hum, WEATHER))
    data = bytearray(ffmpeg("-i", source, tmp_path / f"a{suffix}").read_bytes())
    middle, size = len(data) // 2, len(data) // 20
    data[middle : middle + size] = np.random.default_rng(0).bytes(size)
    found = load_audio(data)
    assert min(likeness(found, clip(TRAIN)), likeness(found, clip(WEATHER))) > 0.9
    assert "is damaged" in caplog.text


@given(
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), max_size=5),
    st.integers(0, 9000),
    st.sampled_from([TRAIN, WEATHER]),
)
def test_any_header_gives_samples_or_an_audio_error(changes, length, path):
    data = bytearray(path.read_bytes())
    for place, byte in changes:
        data[place] = byte
    try:
        assert np.isfinite(load_audio(data[:length])).all()
    except AudioError as error:
        assert "The audio data" in str(error)


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (b"", "is empty"),
        (b"Just some notes.\n" * 99, "not an audio or video file"),
        ("missing.wav", "does not exist"),
        (os.curdir, "Cannot read"),
        (np.zeros(0), "empty"),
        (np.array([0, np.nan]), "NaN"),
        (np.zeros((2, 2, 2)), "one or two axes"),
        (None, "must be a path"),
        (io.StringIO("text"), "text mode"),
    ],
)
def test_what_is_not_audio_says_so(audio, message):
    with pytest.raises(AudioError, match=message):
        load_audio(audio)


def test_a_rate_for_a_file_is_refused():
    with pytest.raises(OptionError, match="sample_rate is for arrays"):
        load_audio(TRAIN, 8000)


def test_links_and_playlists_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "a.wav", clip(TRAIN))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        with pytest.raises(AudioError, match="only local files"):
            load_audio(url)
        for text in (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{url}\n#EXT-X-ENDLIST\n",
            "ffconcat version 1.0\nfile a.wav\n",
        ):
            (tmp_path / "list.m3u8").write_text(text)
            with pytest.raises(AudioError, match="playlists and links are not followed"):
                load_audio("list.m3u8")
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("rate", "dtype", "channels"),
    [(8000, "int16", 1), (8000, "float32", 2), (48_000, "int16", 2), (48_000, "float64", 1)],
)
def test_arrays_give_the_same_text(base, rate, dtype, channels):
    samples = soxr.resample(clip(WEATHER), RATE, rate) * (30_000 if dtype == "int16" else 1)
    samples = np.stack([samples] * channels, 1).squeeze().astype(dtype)
    assert words(base.transcribe(samples, sample_rate=rate).text) == WEATHER_WORDS
    assert np.array_equal(load_audio(samples.T, rate), load_audio(samples, rate))


@pytest.mark.parametrize("gains", [(0, 1), (1, -1), (0, 0, 0, 1, 0, 0)])
def test_mixing_loses_no_speaker(base, gains, tmp_path):
    path = write_wav(tmp_path / "a.wav", clip(TRAIN)[:, None] * gains)
    assert words(base.transcribe(path).text) == TRAIN_WORDS


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ac3"])
def test_surround_gets_the_standard_downmix(name, tmp_path):
    # One channel sounds at a time, low enough for the LFE channel to carry it.
    tones = "|".join(f"0.5*sin(2*PI*80*t)*between(t,{n},{n + 1})" for n in range(6))
    path = ffmpeg("-f", "lavfi", "-i", f"aevalsrc='{tones}':c=5.1:s=32000:d=6", tmp_path / name)
    reference = ffmpeg("-i", path, "-ac", "1", tmp_path / "mono.wav")

    def levels(file):
        return load_audio(file)[: 6 * RATE].reshape(6, RATE)[:, 2000:-2000].std(axis=1)

    assert levels(path) == pytest.approx(levels(reference), abs=0.002)
    assert levels(path)[3] < 0.001 < levels(path)[2]


TRUNCATED = ["wav", "aiff", "mp3", "mka", "ogg", "opus", "webm", "flac", "caf", "w64", "au"]


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    ffmpeg("-i", TRAIN, *(folder / f"a.{suffix}" for suffix in TRUNCATED))
    return folder


@pytest.mark.parametrize("suffix", TRUNCATED)
def test_a_truncated_file_gives_its_start_and_a_warning(suffix, encoded, caplog):
    data = (encoded / f"a.{suffix}").read_bytes()
    whole = load_audio(data)
    assert not caplog.text
    found = load_audio(data[: len(data) * 3 // 4])
    assert 0.4 * len(whole) < len(found) < 0.8 * len(whole)
    assert np.allclose(found[:RATE], whole[:RATE], atol=1e-4)
    assert "is damaged" in caplog.text


@pytest.mark.parametrize(
    "flags", ["-f wav", "-f mp3 -q:a 5", "-f matroska", "-f flac", "-f au", "-f ogg"]
)
def test_a_file_that_was_written_to_a_pipe_is_not_truncated(flags, caplog):
    command = [tool("ffmpeg"), "-v", "error", "-i", TRAIN, *flags.split(), "-"]
    assert_is_train(load_audio(run(*command, input=b"").stdout))
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "format", "rate"),
    [
        ("a.ulaw", "mulaw", 8000), ("a.AL", "alaw", 8000), ("a.sln", "s16le", 8000),
        ("a.sln16", "s16le", 16_000), ("a.g722", "g722", 16_000), ("a.gsm", "gsm", 8000),
        ("a.ul", "wav", 16_000),
    ],
)  # fmt: skip
def test_telephone_formats_are_known_by_their_suffix(name, format, rate, tmp_path, caplog):
    path = ffmpeg("-i", TRAIN, "-ar", rate, "-f", format, tmp_path / name)
    assert path.suffix.lower() in MEDIA_SUFFIXES
    assert_is_train(load_audio(path))
    assert not caplog.text


def test_raw_samples_of_an_unknown_rate_name_the_cure(tmp_path):
    (tmp_path / "a.pcm").write_bytes(TRAIN.read_bytes()[1000:])
    with pytest.raises(AudioError, match=r"no header.*\.sln16"):
        load_audio(tmp_path / "a.pcm")


@pytest.mark.parametrize("rate", [1, 10_000_000])
def test_an_absurd_rate_is_refused(rate, tmp_path):
    data = bytearray(write_wav(tmp_path / "a.wav", clip(TRAIN)).read_bytes())
    data[24:28] = struct.pack("<I", rate)
    with pytest.raises(AudioError, match=rf"{rate:,} Hz.*768,000"):
        load_audio(data)


class FailingDisk(io.BytesIO):
    def read(self, size=-1):
        if self.tell() > 50_000:
            raise OSError(errno.EIO, "Input/output error")
        return super().read(size)


def test_a_disk_that_fails_part_way_is_an_error():
    with pytest.raises(AudioError, match="Input/output error"):
        load_audio(FailingDisk(TRAIN.read_bytes()))


def test_wrong_arguments_give_only_our_errors():
    wrong = [
        None, True, -1, 1.5, 10**400, float("nan"), 1j, np.complex64(2000), "", "1", "\0", "\ud800",
        b"x", [], [[1], [1, 2]], ["a"], {"a": 1}, object(), len, np.full(99, 1e300), np.ones(2),
        memoryview(b"abcd")[::2], SimpleNamespace(read=None), SimpleNamespace(read=lambda n: "a"),
        io.BytesIO,
    ]  # fmt: skip
    calls = [(value,) for value in wrong]
    for audio in (TRAIN, np.zeros(99)):
        calls += [(audio, value) for value in wrong] + [(audio, None, value) for value in wrong]
    for arguments in calls:
        with suppress(WhisperAneError):
            assert np.isfinite(load_audio(*arguments)).all()
