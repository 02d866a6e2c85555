"""What is redacted is gone from every format, and from the page's sound."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripts.speech_set import write_wav
from tests.output.helpers import everything_in, segment, sound_of, talk
from tests.support import RATE, noise, recordings
from whisper_ane import OptionError, Result, Skipped, Turn, load_result, render
from whisper_ane.common.files import digest_of
from whisper_ane.output import Corrections, redact


@pytest.mark.parametrize(
    ("language", "said"),
    [
        ("en", "Call <683-5041>, or (<412) 555 0100>."),
        ("en", "It is <1, 5, 2, 1, 7>. Or <15.217>, not $<2,500>."),
        ("en", "Dial <one five two oh five> or <double four, um, seven dash one> today."),
        ("en", "In <nineteen sixty-three>, about <two thousand> came on May <21st, 63>."),
        ("en", "It is <6 8 for 5> or <268-441-A> or AB<1234>CD."),
        ("en", "One of the 3 kids paid $137, from 10 to 20 times. Oh, oh, oh, oh."),
        ("en", "A hundred and twenty two, or twenty one."),
        ("de", "Es ist <null eins zwo drei>, seit <neunzehnhundertvierundachtzig>. Ein Tag."),
        ("fr", "C'est le <zéro six, quatre-vingt-dix-sept>. Un jour."),
        ("es", "Es el <treinta y cinco, cuarenta y dos>. Un día."),
        ("it", "È <uno due tre quattro>."),
        ("pt", "É <nove meia três dois>."),
        ("nl", "Het is <drieëntwintig twaalf>."),
        ("da", "Det er <en to tre fire>."),
        ("de", "Translated, it is <five six three one>."),
        (None, "Es ist <eins zwei drei vier>."),
        ("zh", "电话是<一三八零零>，一个人有<３４５６>元。"),
        ("ar", "الرقم <٠٥٥ ١٢٣> هنا"),
    ],
)
def test_numbers_of_four_digits_go_and_the_rest_stays(language, said):
    result = redact(talk(re.sub("[<>]", "", said), language=language))
    assert result.text.strip() == re.sub("<.*?>", "[redacted]", said)
    assert "".join(word.word for word in result.segments[0].words) == result.text


def test_a_language_whose_number_words_are_unknown_gets_a_warning(caplog):
    assert redact(talk("Номер 12345.", language="ru")).text == " Номер [redacted]."
    assert "only where they are written in figures" in caplog.text


def test_a_number_goes_across_segments_and_around_an_interruption():
    result = talk(("A", "It is 68,"), ("A", "35."), ("B", "Go on please."), ("A", "41. Thanks."))
    assert [each.text for each in redact(result).segments] == [
        " It is [redacted]",
        " [redacted]",
        " Go on please.",
        " [redacted]. Thanks.",
    ]


def test_the_answer_to_a_later_question_is_another_number():
    result = talk(("A", "It is 761."), ("B", "And " * 14 + "how much?"), ("A", "137 dollars."))
    assert redact(result).text == result.text


def test_a_pattern_is_gone_from_every_format_and_every_key():
    result = talk(("Zoë Quill", "I am ZOE\u0308"), ("Zoë Quill", "Quill, hello."), ("Bob", "Hi."))
    result.turns = [Turn(each.start, each.end, each.speaker) for each in result.segments]
    result.audio = "calls/zoë quill.wav"
    result.segments[1].update(tokens=[31337], chars=list("Quill"), note="Quill")
    before = render(result, "json")
    redacted = redact(result, ["zoë quill", "numbers"])
    assert not re.search("quill|zoë|zoe|31337", everything_in(redacted), re.IGNORECASE)
    assert render(redacted, "csv").splitlines()[1:] == [
        "0,1500,I am [redacted],SPEAKER_00",
        '1500,2500,"[redacted], hello.",SPEAKER_00',
        "2500,3000,Hi.,Bob",
    ]
    assert render(result, "json") == before
    assert render(redact(redacted, "red|act"), "json") == render(redacted, "json")


def test_nothing_is_shown_early():
    shown = Corrections(redact="numbers").of_segments(talk("It is 68", "35 41.").segments)
    assert not re.search(r"\d", "".join(each.text for each in shown))


@given(
    st.lists(
        st.lists(
            st.sampled_from(["so", "7", "42,", "five", "9-1", "(", "x3"]), min_size=1, max_size=5
        ),
        min_size=1,
        max_size=5,
    )
)
def test_no_run_is_left_and_every_word_that_went_is_silenced(said):
    result = talk(*map(" ".join, said))
    redacted = redact(result)
    assert not re.search(r"\d(\W*\d){3}", redacted.text.replace("five", "5"))
    assert redacted.text.count("so") == result.text.count("so")
    left = [word for each in redacted.segments for word in each.words]
    for word in (word for each in result.segments for word in each.words if word not in left):
        assert any(start <= word.start and word.end <= end for start, end in redacted.silenced)


@pytest.mark.parametrize(("what", "cause"), [("(", "no regular expression"), ("", "cannot be")])
def test_a_wrong_pattern_is_refused(what, cause):
    with pytest.raises(OptionError, match=cause):
        Corrections(redact=what)


def test_without_word_times_the_whole_segment_is_silenced_and_so_is_what_gave_no_text():
    said = [segment(" Hi.", 0, 2), segment(" It is 12345, I think.", 2, 6), segment(" Yes.", 6, 7)]
    result = Result(said, "en", 20, skipped=[Skipped(10, 15, "noise")])
    assert redact(result).silenced == [(1.85, 6.15), (10, 15)]


def test_the_page_is_silent_there_also_when_it_is_rendered_later(tmp_path):
    result = talk("My number is 683 5041 and that is all.")
    path = write_wav(tmp_path / "call 6835041.wav", noise(5, 0.2))
    write_wav(tmp_path / "call 1111111.wav", noise(5, 0.0))
    result.audio, result.audio_sha256 = str(path), digest_of(path)
    (tmp_path / "a.json").write_text(render(redact(result), "json"))
    assert "6835041" not in json.loads((tmp_path / "a.json").read_text())["audio"]
    later = load_result(tmp_path / "a.json")
    for page in (render(later, "html"), render(later, "html", audio=path)):
        levels = np.abs(sound_of(page)[: 5 * RATE]).reshape(10, -1).max(1)
        assert list(levels < 1e-4) == [at in (3, 4) for at in range(10)]


def test_a_spoken_phone_number_is_not_heard_in_the_page(tiny):
    item = next(item for item in recordings("numbers") if item.kind == "phone number")
    result = tiny.transcribe(item.path, language="en", word_timestamps=True)
    redacted = redact(result)
    assert "[redacted]" in redacted.text
    assert tiny.transcribe(sound_of(render(redacted, "html")), language="en").text == ""
