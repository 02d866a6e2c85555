"""Times are a player's times. Each file has beeps, which must be found where they were put."""

import io
from fractions import Fraction
from random import Random

import av
import numpy as np
import pytest

from tests.support import RATE, ffmpeg
from whisper_ane import AudioError, load_audio
from whisper_ane.audio.source import Source
from whisper_ane.audio.timeline import Timeline

pytestmark = pytest.mark.slow

CODECS = {"webm": "libopus", "matroska": "mp2", "mpegts": "mp2", "mp4": "aac", "ogg": "libopus"}


def beeping(format, seconds, beeps, retime=lambda time: time, video_seconds=0, **options):
    """`retime` gives each packet's timestamp from its true time, or None to lose the packet."""
    times = np.arange(seconds * RATE) / RATE
    is_on = sum((start <= times) & (times < start + 0.3) for start in beeps)
    samples = (0.5 * np.sin(2 * np.pi * 1000 * times) * is_on).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    file = io.BytesIO()
    with av.open(file, "w", format=format, options=options) as container:
        audio = container.add_stream(CODECS[format], RATE, layout="mono")
        audio.options = {"compression_level": "0"}
        packets = []
        if video_seconds:
            video = container.add_stream("mpeg2video", 5, width=16, height=16)
            for index in range(5 * video_seconds):
                picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
                picture.pts, picture.time_base = index, Fraction(1, 5)
                packets += video.encode(picture)
        for packet in [*audio.encode(frame), *audio.encode()]:
            time = retime(float(packet.pts * packet.time_base))
            if time is not None:
                packet.pts = packet.dts = round(time / packet.time_base)
                packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


def beeps_in(data):
    loud = np.flatnonzero(np.abs(load_audio(data)) > 0.2) / RATE
    return list(loud[np.diff(loud, prepend=-1) > 0.3])


def close_to(times):
    return pytest.approx(times, abs=0.06)


def test_packets_lost_here_and_there(caplog):
    random = np.random.default_rng(0)
    data = beeping("webm", 60, [1, 30, 59], lambda t: None if random.random() < 0.043 else t)
    assert beeps_in(data) == close_to([1, 30, 59])
    assert len(load_audio(data)) / RATE == close_to(60)
    assert "has gaps" in caplog.text


@pytest.mark.parametrize("format", ["webm", "matroska", "mp4"])
@pytest.mark.parametrize("gap", [0.09, 3, 700])
def test_a_gap_of_any_size_is_silence(format, gap):
    data = beeping(format, 3, [0.5, 2], lambda time: time + gap * (time > 1.5))
    first, second = beeps_in(data)
    assert second - first == pytest.approx(1.5 + gap, abs=0.03)


@pytest.mark.parametrize("format", ["matroska", "mp4", "mpegts"])
@pytest.mark.parametrize("delay", [0.09, 2, 15])
def test_sound_that_starts_after_the_picture(format, delay, caplog):
    data = beeping(format, 2, [1], lambda time: time + delay, video_seconds=18)
    assert beeps_in(data) == pytest.approx([1 + delay], abs=0.02)
    assert not caplog.text


@pytest.mark.parametrize("format", CODECS)
def test_a_file_s_first_timestamp_is_zero(format, caplog):
    assert beeps_in(beeping(format, 2, [1], lambda t: t + 3600)) == pytest.approx([1], abs=0.07)
    assert not caplog.text


@pytest.mark.parametrize("jump", [-500, 30, 500, 40_000])
def test_no_time_passes_when_a_broadcast_s_clock_jumps(jump):
    first = beeping("mpegts", 2, [1], lambda time: time + 1000)
    second = beeping("mpegts", 2, [1], lambda time: time + 1002 + jump)
    assert beeps_in(first + second) == pytest.approx([1, 3], abs=0.1)


def test_a_broadcast_s_picture_shows_that_a_gap_is_real():
    data = beeping("mpegts", 4, [1, 3], lambda t: t + 30 * (t > 2), 35, pes_payload_size="0")
    assert beeps_in(data) == close_to([1, 33])


def test_a_sound_card_that_runs_fast():
    data = beeping("webm", 60, [1, 59], lambda time: time * 0.995)
    assert beeps_in(data) == pytest.approx([1, 59 * 0.995], abs=0.11)


@pytest.mark.parametrize("live", ["0", "1"])  # a live file states no duration
@pytest.mark.parametrize("retime", [lambda t: t + 300_000 * (t > 1), lambda t: t * 25_000])
def test_days_of_gap_are_refused_on_opening(retime, live):
    data = beeping("webm", 10, [1], lambda time: retime(max(time, 0)), live=live)
    with pytest.raises(AudioError, match="over 6 hours of gaps"):
        Source(data)


def test_the_cure_for_too_long_gaps_works(tmp_path):
    (tmp_path / "a.webm").write_bytes(beeping("webm", 3, [2], lambda t: t + 300_000 * (t > 1)))
    closed = ffmpeg("-i", tmp_path / "a.webm", "-af", "asetpts=N/SR/TB", tmp_path / "a.flac")
    assert beeps_in(closed) == close_to([2])


@pytest.mark.parametrize("seed", range(5))
def test_the_audio_stays_near_its_timestamps(seed):
    random = Random(seed)
    timeline, true_time, position = Timeline("a", start=7), 0.0, 0.0
    for _ in range(200):
        jitter, gap = random.uniform(0, 0.025), random.choices([0, 0.02, 5], [90, 9, 1])[0]
        true_time += gap
        position += timeline.place(7 + true_time + jitter, 0.02)
        assert position == pytest.approx(true_time, abs=0.031)
        true_time, position = true_time + 0.02, position + 0.02


@pytest.mark.parametrize("pace", [0, 0.5, -1, 2])
def test_nonsense_timestamps_cost_no_speech(pace):
    timeline = Timeline("a", start=0)
    placed = [timeline.place(index * 0.02 * pace, 0.02) for index in range(5000)]
    assert placed.count(0) >= 0.99 * len(placed)


def test_a_timestamp_beyond_the_stated_end_is_damage():
    timeline = Timeline("a", start=0, end=10)
    assert [timeline.place(time, 1) for time in (0, 1, 90_000, 3, 6)] == [0, 0, 0, 0, 2]
    assert timeline.has_gaps
