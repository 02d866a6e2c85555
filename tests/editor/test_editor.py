"""The editor's server and its one operation, without a browser."""

import io
import json
import math
import wave

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.editor.support import LINES, interview, lines_of, times_of
from tests.support import TRAIN, clip, ffmpeg
from whisper_ane import WhisperAneError, edit, load_result, render
from whisper_ane.cli import main
from whisper_ane.editor.lines import Line, Typed, result_of, retyped


@pytest.fixture
def open_editor():
    def open_editor(path, **settings):
        opened.append(editor := edit(path, open_browser=False, **settings))
        opened.append(client := httpx.Client(base_url=editor.url, timeout=120))
        return client

    opened = []
    yield open_editor
    for each in opened:
        each.close()


def retype(client, number, text, shown=None):
    shown = shown or client.get("transcript").json()
    line = shown["lines"][number]
    new = {"id": line["id"] + text, "text": text, "speaker": line["speaker"]}
    edits = [{"old": [line["id"]], "new": [new]}]
    return client.post("change", json={"revision": shown["revision"], "edits": edits})


def after(lines, at, count, *texts):
    """The lines once `count` of them have given way to these texts."""
    typed = [Typed("", text, lines[at].segment.who) for text in texts]
    next_start = lines[at + count].segment.start if at + count < len(lines) else math.inf
    return [*lines[:at], *retyped(lines[at : at + count], typed, next_start), *lines[at + count :]]


@given(st.lists(st.tuples(st.sampled_from("sjt"), st.integers(0, 99), st.integers(0, 99))))
def test_no_split_join_or_correction_moves_a_word(steps):
    opened = interview()
    lines = list(map(Line.of, opened.segments))
    for number, (kind, line, place) in enumerate(steps):
        at = line % len(lines)
        words = lines[at].segment.text.split()
        cut = place % len(words)
        if kind == "s" and cut:
            lines = after(lines, at, 1, " ".join(words[:cut]), " ".join(words[cut:]))
        elif kind == "j" and at + 1 < len(lines):
            lines = after(lines, at, 2, lines[at].segment.text + lines[at + 1].segment.text)
        elif kind == "t":  # deleted in one change, and typed in the next
            lines = after(lines, at, 1, " ".join(words[:cut] + words[cut + 1 :]))
            lines = after(lines, at, 1, " ".join([*words[:cut], f"w{number}", *words[cut + 1 :]]))
    result = result_of(lines, opened)
    assert [at for _, *at in times_of(result)] == [at for _, *at in times_of(opened)]
    assert [text for text, *_ in times_of(result)] == result.text.split()
    assert {turn.speaker for turn in result.turns} == {each.speaker for each in result.segments}


def test_a_line_that_was_missed_goes_into_the_pause():
    opened = interview()
    del opened.segments[1]
    lines = after(list(map(Line.of, opened.segments)), 0, 1, LINES[0][1], "")
    assert lines_of(result_of(lines, opened)) == lines_of(opened)
    added = result_of(after(lines, 1, 1, "At noon."), opened).segments[1]
    assert (added.text, added.start, added.end) == (" At noon.", 1.5, 2.3)


def test_a_speaker_whose_lines_are_all_deleted_has_no_turns():
    opened = interview()
    lines = after(after(list(map(Line.of, opened.segments)), 1, 1, ""), 2, 1, "")
    assert result_of(lines, opened).turns == opened.turns[::3]


def test_text_without_spaces_or_word_times_is_split_by_its_length():
    opened = interview([("A", "今天天气很好。我们去公园吧。")])
    del opened.segments[0]["words"]
    lines = after([Line.of(opened.segments[0])], 0, 1, "今天天气很好。", "我们去公园吧。")
    first, second = result_of(lines, opened).segments
    assert (first.text, first.end, second.start) == ("今天天气很好。", 0.375, 0.375)
    assert "words" not in second


def test_it_answers_only_its_own_page_about_its_own_files(saved, open_editor):
    client, before = open_editor(saved), saved.read_bytes()
    root = str(client.base_url.copy_with(path="/"))
    assert client.base_url.host == "127.0.0.1"
    for route in ("", "transcript", "recording.wav", "change"):
        for method in ("GET", "POST"):
            assert client.request(method, root + route).status_code == 403
            assert client.request(method, f"{root}{'a' * 32}/{route}").status_code == 403
            for headers in ({"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Host": "a.b"}):
                assert client.request(method, route, headers=headers).status_code == 403
    for route in ("talk.srt", "sample.wav", "..%2Feditor%2Fwav.py"):
        assert client.get(route).status_code == 404
    for body in (b"", b"\xff", b'{"revision": 1, "edits": [{"old": ["x"], "new": []}]}'):
        assert client.post("change", content=body).status_code == 400
    assert saved.read_bytes() == before


def test_two_editors_and_a_broken_file_lose_nothing(saved, open_editor):
    one, other = open_editor(saved), open_editor(saved)
    seen = other.get("transcript").json()
    assert retype(one, 0, "First.").status_code == 200
    assert retype(other, 3, "Second.", seen).status_code == 409
    seen, whole = one.get("transcript").json(), saved.read_text()
    saved.write_text(whole[:-20])
    assert "not valid JSON" in retype(one, 3, "Third.", seen).json()["error"]
    assert saved.read_text() == whole[:-20]
    saved.write_text(whole)
    assert retype(one, 3, "Third.", seen).status_code == 200
    assert lines_of(load_result(saved))[::3] == [("SPEAKER_00", "First."), ("SPEAKER_00", "Third.")]


def test_changes_that_an_older_copy_is_saved_over_are_kept(saved, open_editor):
    client, older = open_editor(saved), saved.read_text()
    retype(client, 0, "Mine.")
    saved.write_text(older.replace('" Thank you."', '" Theirs."'))
    assert client.get("transcript").json()["lines"][3]["text"] == "Theirs."
    (kept,) = saved.parent.glob("*.kept-*")
    assert load_result(kept).segments[0].text == " Mine."
    assert kept.name in client.get("formats").json()[0]


def test_formats_keep_their_shape_and_what_was_typed_into_them(saved, open_editor):
    flags = ["-o", str(saved.parent), "-f", "vtt,html", "--no-audio", "--max-words-per-line", "1"]
    assert main(["render", str(saved), *flags]) == 0
    saved.with_suffix(".srt").write_text("my own")
    client = open_editor(saved)
    retype(client, 3, "Many thanks.")
    (notice,) = client.get("formats").json()
    (kept,) = saved.parent.glob("*.kept-*")
    assert kept.read_text() == "my own" and kept.name in notice
    assert "Many thanks." in saved.with_suffix(".srt").read_text()
    assert "\nthanks.\n" in saved.with_suffix(".vtt").read_text()
    page = saved.with_suffix(".html").read_text()
    assert "thanks." in page and len(page) < 15_000


def test_formats_catch_up_with_an_edit_that_was_cut_off(saved):
    saved.write_text(saved.read_text().replace('" Thank you."', '" Good night."'))
    edit(saved, open_browser=False).close()
    assert "Good night." in saved.with_suffix(".srt").read_text()


def test_another_tool_s_json_is_kept_if_it_holds_more(tmp_path, open_editor):
    path = tmp_path / "a.json"
    path.write_text(theirs := json.dumps({"segments": interview().segments, "notes": "mine"}))
    client = open_editor(path)
    for text in ("One.", "Two."):
        retype(client, 0, text)
    assert [kept.read_text() for kept in tmp_path.glob("*.kept-*")] == [theirs]
    assert load_result(path).segments[0].text == " Two."


def test_any_recording_plays_as_a_wav_with_redacted_stretches_silent(tmp_path, open_editor):
    result = interview()
    result.silenced = [(1.0, 2.0)]
    (tmp_path / "a.json").write_text(render(result, "json"))
    recording = ffmpeg("-i", TRAIN, "-c:a", "flac", tmp_path / "b.mkv")
    client = open_editor(tmp_path / "a.json", audio=recording)
    whole = client.get("recording.wav").content
    with wave.open(io.BytesIO(whole)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32767
    expected = np.resize(np.pad(clip(TRAIN), (0, 16_000)), round(result.duration * 16_000))
    expected[16_000:32_000] = 0
    np.testing.assert_allclose(samples, expected, atol=1e-4)
    for asked, part in (("0-1", whole[:2]), ("100000-", whole[100_000:])):
        assert client.get("recording.wav", headers={"Range": f"bytes={asked}"}).content == part


def test_wrong_arguments_get_a_message(saved, tmp_path):
    for path, settings, message in [
        (tmp_path / "none.json", {}, "Cannot read"),
        (tmp_path, {}, "not a file"),
        (saved.with_suffix(".srt"), {}, "JSON"),
        (saved, {"audio": tmp_path / "none.wav"}, "does not exist"),
        (saved, {"port": 70_000}, "port cannot be"),
    ]:
        with pytest.raises(WhisperAneError, match=message):
            edit(path, open_browser=False, **settings)
