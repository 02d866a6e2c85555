"""A listed name wins over a spelling that sounds the same, and changes nothing else."""

import pytest

from tests.support import TRAIN, WEATHER, clip, fault, recordings
from whisper_ane import load_audio
from whisper_ane.text.sounds import outline, sound


def common_voice(name):
    return next(item for item in recordings("languages") if name in item.path)


@pytest.fixture(scope="module")
def homophone():
    return fault("repeats")[0].with_name("homophone.flac")


@pytest.mark.parametrize(
    "pair",
    [
        "Cline Klein",
        "Skutsch Scooch",
        "Stephen Stefan",
        "Knight night",
        "Шмидт Schmitt",
        "张伟 章维",
    ],
)
def test_spellings_of_one_sound(pair):
    one, other = (outline(sound(word)) for word in pair.split())
    assert one == other != outline(sound("Klee"))


@pytest.mark.parametrize(
    ("hotwords", "options"), [("Patsy Cline", {"word_timestamps": True}), ("Cline", {"vad": False})]
)
def test_a_name_wins_over_its_homophone(base, homophone, hotwords, options):
    result = base.transcribe(homophone, hotwords=hotwords, **options)
    assert result.text == " I asked Cline to fix the build."
    (segment,) = result.segments
    assert base.tokenizer.decode(segment.tokens) == result.text
    assert not segment.words or [word.word.strip() for word in segment.words] == result.text.split()


def test_of_two_listed_spellings_the_one_that_was_heard_stays(base, homophone):
    assert "Klein" in base.transcribe(homophone, hotwords="Cline, Klein").text


def test_in_live_text(base, homophone):
    with base.stream(hotwords="Cline", language="en") as live:
        live.feed(load_audio(homophone))
        live.finish()
        assert "asked Cline to" in "".join(update.committed for update in live)


@pytest.mark.parametrize(
    ("recording", "heard", "unsaid"),
    [
        ("de_19958395", "Skutsch", "Behreich"),
        ("ru_18943821", "Королевство", "Прошлов"),
        ("zh-CN_18666863", "肌腱炎", "数雪"),
        ("ja_20074466", "雑誌", "重井"),
    ],
)
def test_in_any_script(base, recording, heard, unsaid):
    item = common_voice(recording)
    text = base.transcribe(item.path, language=item.language, hotwords=[heard, unsaid]).text
    assert heard in text and unsaid not in text


def test_ordinary_words_that_sound_like_names_survive(base):
    names = "Wether, Cote, Kold, Wil, Tern, Pleas, Trane, Bord, Redding, Mourning, Nuse, Sevan"
    for path in (WEATHER, TRAIN):
        window = base.encode(clip(path))
        assert base.decode(window, hotwords=names).tokens == base.decode(window).tokens


def test_a_term_that_is_heard_in_parts(tiny):
    window = tiny.encode(clip(TRAIN))
    assert "onboard" in tiny.transcribe(TRAIN, hotwords=["onboard"]).text
    assert "onboard" in tiny.decode(window, hotwords=["onboard"]).text
    assert "onboard" not in tiny.decode(window).text
