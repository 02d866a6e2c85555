"""The editor's page, in a real browser."""

import docx
import pytest
import srt
from playwright.sync_api import expect, sync_playwright

from tests.editor.support import LINES, interview, lines_of, times_of
from tests.support import COMMAND, start, tool
from whisper_ane import edit, load_result, render

pytestmark = pytest.mark.slow
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def open_tab(browser):
    def open_tab(url):
        page = context.new_page()
        page.goto(url)
        wait_until_saved(page)
        return page

    context, errors, addresses = browser.new_context(), [], set()
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda request: addresses.add(request.url.split(":")[1]))
    yield open_tab
    context.close()
    assert not errors and addresses == {"//127.0.0.1"}


@pytest.fixture
def page(saved, open_tab):
    with edit(saved, open_browser=False) as editor:
        yield open_tab(editor.url)


def wait_until_saved(page):
    expect(page.get_by_role("status").first).to_have_text("Saved")


def word(page, text):
    return page.locator("main").get_by_text(text, exact=True)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_all_that_was_shown_as_saved_outlasts_a_kill(saved, open_tab):
    before = times_of(load_result(saved))
    with start(*COMMAND, "edit", saved, "--no-browser") as process:
        try:
            page = open_tab(process.stdout.readline().strip())
            word(page, "heaven,").click()
            page.keyboard.type("seven")
            page.get_by_label("Name of speaker 1").fill("Ana")
            press(page, "Enter")
            page.locator(".who").nth(3).click()
            page.get_by_placeholder("Someone else").fill("Ben")
            press(page, "Enter")
            word(page, "train").click()
            page.keyboard.type("mistake")
            press(page, "Control+z")
            wait_until_saved(page)
        finally:
            process.kill()
    result = load_result(saved)
    assert lines_of(result) == [
        ("Ana", LINES[0][1]),
        ("SPEAKER_01", "At seven, from Pattington."),
        LINES[2],
        ("Ben", LINES[3][1]),
    ]
    assert times_of(result) == [(text.replace("heaven", "seven"), *at) for text, *at in before]
    cues = " ".join(cue.content for cue in srt.parse(saved.with_suffix(".srt").read_text()))
    document = " ".join(p.text for p in docx.Document(saved.with_suffix(".docx")).paragraphs)
    for text in (cues, document):
        assert all(part in text for part in ("Ana", "Ben", "seven,", "train"))
        assert not any(part in text for part in ("SPEAKER_00", "heaven", "mistake"))
    turns = [line.split() for line in saved.with_suffix(".rttm").read_text().splitlines()]
    assert [turn[7] for turn in turns] == ["Ana", "SPEAKER_01", "SPEAKER_01", "Ben"]
    assert turns[0][3:5] == ["0.200", "1.350"]  # a new name moves no edge

    page.keyboard.type("lost")
    expect(page.locator("#status")).to_contain_text("Not saved. The editor has stopped.")


def test_everything_works_from_the_keyboard(page, saved):
    before = load_result(saved)
    press(page, "Tab")
    page.keyboard.type("seven")
    press(page, "Tab", "Shift+Enter")
    expect(page.locator("#doubtful")).to_have_text("No doubtful words")
    press(page, "ArrowDown", "End", *["ArrowLeft"] * 4, "Enter", "ArrowUp", "Alt+1", "Alt+r")
    page.keyboard.type("Ana")
    press(page, "Enter", "ArrowDown", "ArrowDown", "Alt+s", "2", "Home", "Backspace", "Alt+c")
    page.keyboard.type("pattington")
    press(page, "Tab")
    page.keyboard.type("Paddington\n")
    expect(word(page, "Paddington.")).to_be_visible()
    wait_until_saved(page)
    result = load_result(saved)
    assert lines_of(result) == [
        ("Ana", LINES[0][1]),
        ("SPEAKER_01", "At seven, from Paddington."),
        ("Ana", "Was it full?"),
        ("SPEAKER_01", "Yes. Thank you."),
    ]
    assert [at for _, *at in times_of(result)] == [at for _, *at in times_of(before)]
    assert [turn.speaker for turn in result.turns] == [who for who, _ in lines_of(result)]

    press(page, *["Control+z"] * 9)
    wait_until_saved(page)
    assert render(load_result(saved), "json") == render(before, "json")
    press(page, *["Control+Shift+z"] * 9)
    wait_until_saved(page)
    assert render(load_result(saved), "json") == render(result, "json")


def test_it_plays_from_a_word_and_marks_each_in_turn(page):
    word(page, "full?").click()
    press(page, "Control+Enter")
    expect(page.locator(".current")).to_have_text("you.")
    assert page.evaluate("document.querySelector('audio').played.start(0)") == pytest.approx(
        3.5, abs=0.1
    )


def test_a_second_tab_or_another_program_never_overwrites_in_silence(page, saved, open_tab):
    other = open_tab(page.url)
    other.route("**/revision", lambda route: None)  # as if it typed before it had looked
    word(page, "train").click()
    page.keyboard.type("bus")
    wait_until_saved(page)
    word(other, "Thank").click()
    other.keyboard.type("Bless")
    expect(other.get_by_label("Not saved")).to_have_value("0:04 SPEAKER_00: Bless you.")
    other.get_by_role("button", name="Load the newer transcript").click()
    expect(word(other, "bus")).to_be_visible()

    saved.write_text(saved.read_text().replace('" Thank you."', '" Good night."'))
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    word(page, "night.").click()
    page.keyboard.type("day")
    wait_until_saved(page)
    texts = [text for _, text in lines_of(load_result(saved))]
    assert (texts[0], texts[3]) == ("When did the bus leave?", "Good day.")


def test_markup_stays_text(tmp_path, open_tab):
    markup = "<img src=x onerror=alert(1)> &amp; <b>bold</b> </script>"
    path = tmp_path / "<i>.json"
    path.write_text(render(interview([("<u>Ana</u>", markup)]), "json"))
    with edit(path, open_browser=False) as editor:
        page = open_tab(editor.url)
        expect(page.locator("main .text")).to_have_text(markup)
        page.keyboard.type("<s>")
        press(page, "Alt+s")
        wait_until_saved(page)
        expect(page.locator("img, b, u, i, s")).to_have_count(0)
    assert lines_of(load_result(path)) == [("<u>Ana</u>", f"<s>{markup}")]


def test_of_three_hours_only_the_words_in_view_are_laid_out(tmp_path, open_tab):
    path = tmp_path / "long.json"
    result = interview([(f"P{at % 2}", f"Line {at} " + "and so on " * 4) for at in range(2880)])
    path.write_text(render(result, "json"))
    assert result.duration > 3 * 3600
    with edit(path, open_browser=False) as editor:
        page = open_tab(editor.url)
        page.locator(".line").last.scroll_into_view_if_needed()
        word(page, "2879").click()
        page.keyboard.type("last")
        wait_until_saved(page)
        assert page.locator("main span").count() < 3000
    assert load_result(path).segments[-1].text.startswith(" Line last and")
