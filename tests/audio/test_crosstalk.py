"""Muting what leaks from one channel into another."""

import numpy as np
import pytest

from tests.support import RATE, TRAIN, WEATHER, clip, join, noise
from whisper_ane.audio.crosstalk import without_crosstalk
from whisper_ane.audio.source import Source
from whisper_ane.common.control import Control

LOUD = join(TRAIN, TRAIN)
ROOM = noise(0.4, 0.04) * np.exp(-7 * np.linspace(0, 1, 6400))


def share_kept(quiet):
    source = Source(np.stack([LOUD, quiet], 1).astype(np.float32))
    kept = np.concatenate(list(without_crosstalk(source, 1, Control())))
    assert len(kept) == len(quiet)
    return np.square(kept).sum() / np.square(quiet).sum()


@pytest.mark.parametrize(
    "leak",
    [LOUD, np.roll(LOUD, RATE // 7), LOUD + np.convolve(LOUD, ROOM)[: len(LOUD)]],
    ids=["wire", "echo", "room"],
)
@pytest.mark.parametrize("decibels", [-20, -45])
def test_a_leak_is_muted(leak, decibels):
    assert share_kept(leak * 10 ** (decibels / 20)) < 0.05


@pytest.mark.parametrize("gain", [1, 0.02])
def test_someone_who_speaks_at_the_same_time_is_kept_however_quiet(gain):
    assert share_kept(gain * np.resize(clip(WEATHER), len(LOUD))) > 0.95
