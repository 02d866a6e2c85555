"""The html format, in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.output.helpers import spoken, talk
from tests.support import TRAIN, tool
from whisper_ane import render

pytestmark = pytest.mark.slow
TEXT = "The morning <script>document.title='x'</script> left $title & <b>seven</b> sharp."


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def open_page(browser, tmp_path):
    def open_page(**settings):
        result = spoken(TEXT, 0.5)
        result.segments[0]["speaker"] = "<img src=x>Ann"
        result.segments[0].words[1].probability = 0.2
        (tmp_path / "a.html").write_text(render(result, "html", **settings), "utf-8")
        page.goto((tmp_path / "a.html").as_uri())
        return page

    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    yield open_page
    page.close()
    assert not errors


def test_it_shows_text_as_text_and_marks_a_doubtful_word(open_page):
    page = open_page(audio=TRAIN)
    expect(page.locator("main p")).to_have_text(TEXT)
    expect(page.locator("h2 b")).to_have_text("<img src=x>Ann")
    expect(page.locator("main .doubtful")).to_have_text(["morning"])
    assert page.title() == "Transcript"


def test_a_click_plays_from_that_word_and_the_highlight_follows(open_page):
    page = open_page(audio=TRAIN)
    page.get_by_text("left", exact=True).click()
    expect(page.locator(".current")).to_have_text("sharp.", timeout=60_000)
    assert page.evaluate("document.querySelector('audio').played.start(0)") == pytest.approx(
        1.5, abs=0.1
    )


def test_without_a_recording_it_asks_for_one(open_page):
    page = open_page()
    page.get_by_label("Choose the recording").set_input_files(TRAIN)
    page.wait_for_function("document.querySelector('audio').duration > 4")
    expect(page.locator("main .current")).to_have_count(0)


def test_a_right_to_left_transcript_is_laid_out_from_the_right(browser):
    page = browser.new_page(offline=True)
    result = talk(("Dan", "Apple היא חברה גדולה."), ("Ann", "Yes."), language="he")
    page.set_content(render(result, "html", audio=False))
    left = [each.bounding_box()["x"] for each in page.locator("section span, h2 b").all()]
    assert left[1:5] == sorted(left[1:5], reverse=True) and left[0] > left[1] > left[5]
    expect(page.locator(".talk")).to_contain_text("Dan 0:00:02 (80%)")
    expect(page.locator("audio")).to_be_hidden()
    page.close()
