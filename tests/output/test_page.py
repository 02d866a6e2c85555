"""The html format, in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.output.helpers import spoken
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
