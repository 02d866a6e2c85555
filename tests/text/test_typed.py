import pytest

from scripts.speech_set import FOLDER
from tests.support import THANKS, WEATHER, join, noise, recordings
from whisper_ane import Cancelled, OptionError, Segment
from whisper_ane.common.options import resolve
from whisper_ane.transcribe.retiming import whole_words
from whisper_ane.transcribe.typed import TextOptions, typed_segments


def segment(text, start, **more):
    made = Segment(0, 0, start, start + 1.0, text, [1], 0.0, -0.1, 1.0, 0.0)
    made.update(words=whole_words(made), **more)
    return made


def typed(model, segments, **options):
    return typed_segments(segments, resolve(TextOptions, options), model.tokenizer, lambda: "en")


def test_phrases_run_over_segments_and_words_keep_their_times(tiny):
    texts = [" Um.", " Call six eight three,", " five oh four one in new", " york.", " New line."]
    heard = [segment(text, at) for at, text in enumerate(texts)]
    first, second = typed(tiny, heard, dictation=True, replacements={"new york": "NYC"})
    assert (first.text, second.text) == (" Call 6835041", " in NYC.\n")
    assert first.words[0] == heard[1].words[0] and first.words[1].keys() == heard[1].words[1].keys()
    assert (first.words[1].start, first.words[1].end) == (
        heard[1].words[1].start,
        heard[2].words[3].end,
    )
    assert heard[1].text == texts[1] and not first.tokens


def test_no_phrase_runs_over_a_change_of_speaker(tiny):
    heard = [
        segment(" One five two", 0, speaker="A"),
        segment(" Um, two one seven.", 1, speaker="B"),
    ]
    found = [(each.speaker, each.text) for each in typed(tiny, heard, dictation=True)]
    assert found == [("A", " 152"), ("B", " 217.")]


def test_cancelling_keeps_what_was_held_back(tiny):
    def heard():
        yield segment(" Twenty-one.", 0)
        raise Cancelled

    segments = typed(tiny, heard(), dictation=True)
    assert next(segments).text == " 21."
    with pytest.raises(Cancelled):
        next(segments)


def test_names_take_their_spelling_from_the_text_around(base):
    recordings()
    audio = FOLDER.parent / "faults/homophone.flac"
    assert "Cline" in base.transcribe(audio, text_after=" That is what Mr. Cline said.").text


def test_a_name_nearby_keeps_its_capital(tiny):
    for before, wanted in (("Ask Mark. I met ", "Mark."), ("I left a ", "mark.")):
        assert [each.text for each in typed(tiny, [segment(" Mark.", 0)], text_before=before)] == [
            wanted
        ]


def test_a_transcript_fits_between_and_never_echoes(tiny):
    around = {"text_before": "I said to Ana, ", "text_after": " for all your help."}
    assert tiny.transcribe(THANKS, **around).text == "thank you"
    assert tiny.transcribe(join(noise(3, 0.02), 1), **around).text == ""
    assert "hat" in tiny.transcribe(WEATHER, replacements={"warm coat": "hat"}).text


@pytest.mark.parametrize(
    "options",
    [
        {"dictation_commands": {"smiley": ":-)"}},
        {"dictation": True, "dictation_commands": {"?": "x"}},
        {"replacements": {"a": 1}},
        {"text_before": 3},
    ],
)
def test_wrong_options_are_named(tiny, options):
    for call in (tiny.stream, lambda **given: tiny.transcribe(THANKS, **given)):
        with pytest.raises(OptionError, match=list(options)[-1]):
            call(**options)
