"""Reading a result back: ours, edited by hand, and other tools'."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scripts import speech_set
from tests.output.helpers import cue_texts, cues, spoken, starts
from tests.support import ROOT, missing
from whisper_ane import OptionError, Skipped, Turn, load_result, render, replace_words
from whisper_ane.output import FORMATS, parse_result, talk_time

TEXT = "We met doctor oh conko in new york, at the station."
VERSION_1 = ROOT / "tests/data/result-1.json"  # from `run two-windows.opus --diarize`


def parse(stored):
    return parse_result(json.dumps(stored), "a.json")


def turns_in_rttm(result):
    rows = map(str.split, render(result, "rttm").splitlines())
    return [(float(row[3]), round(float(row[3]) + float(row[4]), 3), row[7]) for row in rows]


@pytest.fixture
def stored():
    return json.loads(VERSION_1.read_text())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_our_json_comes_back_whole(tmp_path, encoding):
    result = spoken("Grüße aus 東京.")
    result.turns, result.skipped = [Turn(0, 1, "Ann")], [Skipped(2, 9, "noise")]
    made = {"audio_sha256": "ab", "track": 0, "clips": [(1, float("inf"))], "silenced": [(1, 2)]}
    vars(result).update(made)
    (tmp_path / "a.json").write_text(render(result, "json"), encoding)
    loaded = load_result(tmp_path / "a.json")
    assert made.items() <= vars(loaded).items() and "Infinity" not in render(loaded, "json")
    assert json.loads(render(loaded, "json")) == json.loads(render(result, "json"))
    assert all(render(loaded, name) == render(result, name) for name in FORMATS if name != "json")


def test_openai_whisper_s_json_is_read(tmp_path):
    from whisper.utils import get_writer

    theirs = json.loads(json.dumps(spoken(TEXT)))
    get_writer("json", tmp_path)(theirs, "a.wav")
    assert load_result(tmp_path / "a.json") == theirs


def test_an_edited_text_wins_over_its_words_and_the_others_keep_their_times(tmp_path):
    original = spoken(TEXT)
    stored = json.loads(render(original, "json"))
    stored["segments"][0]["text"] = "We met Dr Okonkwo in new york."
    (tmp_path / "a.json").write_text(json.dumps(stored))
    loaded = load_result(tmp_path / "a.json")
    assert cue_texts(loaded) == ["We met Dr Okonkwo in new york."] == [loaded.text.strip()]
    assert all(starts(loaded)[word] == starts(original)[word] for word in ("met", "in", "new"))


@given(st.lists(st.sampled_from([*TEXT.split(), "new", "—", "東京"]), min_size=1, max_size=20))
def test_any_edit_gives_its_own_words_in_order(words):
    result = spoken(TEXT)
    result.segments[0].text = " " + " ".join(words)
    timed = replace_words(result, {}).segments[0].words
    assert "".join(word.word for word in timed).split() == words
    assert all(a.start <= a.end <= b.start + 1e-3 for a, b in pairwise(timed))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"segments": [}', "line 1, column 15"),
        ("[]", "Expected `object`"),
        ('{"text": "Hi"}', "missing required field `segments`"),
        (
            '{"segments": [{"text": "Hi", "start": "0", "end": 1}]}',
            r"got `str`.*segments\[0\].start",
        ),
        ('{"segments": [{"text": "Hi", "start": -5, "end": 1}]}', r">= 0.*segments\[0\].start"),
        ('{"segments": [{"text": "Hi", "start": 5, "end": 1}]}', "ends at 1 s, before its start"),
        ('{"segments": [], "turns": [{"speaker": "A", "start": 5, "end": 1}]}', r"before.*turns"),
        ('{"segments": [], "duration": NaN}', "duration"),
        (
            '{"segments": [{"text": "Hi", "start": 0, "end": 1, "words": [{"word": "Hi", '
            f'"start": 0, "end": 1, "probability": {"9" * 400}}}]}}]}}',
            "out of range.*probability",
        ),
        pytest.param("[" * 100_000, "Cannot use", id="nested"),
    ],
)
def test_other_json_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(OptionError, match=cause):
        load_result(tmp_path / "a.json")


def test_corrected_words_keep_their_own_times_and_an_inserted_one_gets_some():
    result = spoken("We met a bee here", 1)
    result.segments[0].text = " We then met Anastasia B here"
    words = replace_words(result, {}).segments[0].words
    assert [word.start for word in words] == [0, 0.5, 1, 2, 3, 4]


def test_result_json_1_opens_whole(stored):
    result = load_result(VERSION_1)
    assert json.loads(render(result, "json")) == stored
    assert turns_in_rttm(result) == [tuple(turn.values()) for turn in stored["turns"]]


@pytest.mark.parametrize(("to_start", "to_end"), [(10, 10), (0.1, 0.1), (0, 2), (0, -1), (-0.2, 0)])
def test_every_format_follows_a_segment_s_times(stored, to_start, to_end):
    last = stored["segments"][-1]
    start, end = round(last["start"] + to_start, 3), round(last["end"] + to_end, 3)
    last |= {"start": start, "end": end}
    result = parse(stored)
    assert cues(result, max_cps=None)[-1][:2] == (start, end)
    assert turns_in_rttm(result)[-1] == (start, end, "SPEAKER_00")
    assert turns_in_rttm(result)[:-1] == turns_in_rttm(load_result(VERSION_1))[:-1]
    assert f'<span data-start="{start:.2f}">because' in render(result, "html", audio=False)


@pytest.mark.parametrize("words", ["as they were", "edited too", "removed"])
@pytest.mark.parametrize("speaker", ["SPEAKER_01", "Eve"])
def test_every_format_follows_a_segment_s_speaker(stored, speaker, words):
    last = stored["segments"][-1]
    for record in [last, *last["words"]] if words == "edited too" else [last]:
        record["speaker"] = speaker
    if words == "removed":
        del last["words"]
    result = parse(stored)
    assert [who for _, end, who in turns_in_rttm(result) if end > 34] == [speaker]
    assert turns_in_rttm(result)[:2] == turns_in_rttm(load_result(VERSION_1))[:2]
    assert all(word.speaker == speaker for word in result.segments[-1].words)
    assert talk_time(result)["SPEAKER_00"] == 3.882


def test_a_name_typed_over_every_label_leaves_no_label(stored):
    for segment in stored["segments"]:
        segment["speaker"] = segment["speaker"].replace("SPEAKER_00", "Ann")
    assert {who for *_, who in turns_in_rttm(parse(stored))} == {"Ann", "SPEAKER_01"}


def test_segments_out_of_order_are_put_in_the_order_of_time(stored):
    stored["segments"].reverse()
    result, original = parse(stored), load_result(VERSION_1)
    assert all(render(result, n, audio=False) == render(original, n, audio=False) for n in FORMATS)


def test_words_keep_their_times_when_the_first_one_is_deleted(stored):
    stored["segments"][-1]["text"] = stored["segments"][-1]["text"].removeprefix(" because")
    twice = parse_result(render(parse(stored), "json"), "a.json")
    assert twice.segments[-1].words == stored["segments"][-1]["words"][1:]


def test_whisperx_s_numerals_get_the_time_between_their_neighbours():
    path = speech_set.FOLDER.parent / "faults/whisperx.json"
    result = load_result(path) if path.exists() else missing(f"{path} is absent")
    times = starts(result)
    assert [times[word] for word in ("340", "boxes", "2021.", "12")] == [1.05, 1.4, 6.75, 9]
    assert cues(result)[-1][2] == "[SPEAKER_01] 12 came back broken."
    assert result.segments[0].words[0].probability == 0.9


def cpp(text, start, end, **more):
    return {"offsets": {"from": start, "to": end}, "text": text, **more}


SPAN = {"start": 1, "end": 3, "text": " Hello, Okonkwo."}
TIMES = [{"start": 1, "end": 1.5}, {"start": 2, "end": 3}]
TOKENS = [("[_BEG_]", 0, 0), (" Hello", 1000, 1400), (",", 1400, 1500), (" Ok", 2000, 2400)]
TOKENS += [("onkwo.", 2400, 3000), ("[_TT_150]", 3000, 3000)]
OTHER_TOOLS = {
    "whisper.cpp -oj": {"transcription": [cpp(SPAN["text"], 1000, 3000)]},
    "whisper.cpp -ojf": {
        "result": {"language": "en"},
        "transcription": [cpp(SPAN["text"], 0, 3000, tokens=[cpp(*t, p=0.5) for t in TOKENS])],
    },
    "whisper-timestamped": {
        "segments": [
            {
                **SPAN,
                "words": [
                    {"text": "Hello,", "confidence": 0.5, **TIMES[0]},
                    {"text": "[*]", "confidence": 0, "start": 1.5, "end": 2},
                    {"text": "Okonkwo.", "confidence": 0.5, **TIMES[1]},
                ],
            }
        ]
    },
    "OpenAI's API": {
        "language": "english",
        "segments": [SPAN],
        "words": [{"word": "Hello", **TIMES[0]}, {"word": "Okonkwo", **TIMES[1]}],
    },
    "transformers": {"chunks": [{"text": SPAN["text"], "timestamp": [1, 3]}]},
}


@pytest.mark.parametrize("tool", OTHER_TOOLS)
def test_other_tools_json_is_rendered(tool):
    result = parse(OTHER_TOOLS[tool])
    assert cues(result) == [(1, 3, "Hello, Okonkwo.")] and result.language in ("en", None)
    has_words = tool not in ("whisper.cpp -oj", "transformers")
    assert starts(result) == ({"Hello,": 1, "Okonkwo.": 2} if has_words else {})


def test_whisper_cpp_s_tokens_may_hold_half_a_character(tmp_path):
    tokens = [cpp("<1>", 0, 500, t_dtw=-1), cpp("<2>", 500, 1000, t_dtw=-1)]
    text = json.dumps({"transcription": [cpp("東", 0, 1000, tokens=tokens)]}, ensure_ascii=False)
    halves = text.encode().replace(b"<1>", "東".encode()[:2]).replace(b"<2>", "東".encode()[2:])
    (tmp_path / "a.json").write_bytes(halves)
    assert cues(load_result(tmp_path / "a.json")) == [(0, 1, "東")]


def places_in(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@settings(max_examples=200)
@given(
    st.sampled_from(list(OTHER_TOOLS.values())),
    st.integers(0, 99),
    st.sampled_from(
        [None, "", " ", "x", -1, 0, 2, 1e300, 10**400, float("nan"), [], [1], {}, True]
    ),
)
def test_any_wrong_value_is_rendered_or_refused(original, place, value):
    changed = json.loads(json.dumps(original))
    places = list(places_in(changed))
    holder, key = places[place % len(places)]
    holder[key] = value
    try:
        result = parse(changed)
    except OptionError:
        return
    assert all(isinstance(render(result, name, audio=False), str) for name in FORMATS)
    assert all(0 <= start < end for start, end, _ in cues(result))
