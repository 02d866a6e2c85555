"""How long the editor keeps someone waiting, in Chromium, on a short and a three-hour transcript.

It needs the `test` extra and `chromium` on PATH.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, expect, sync_playwright

from whisper_ane import Result, Segment, Turn, Word, edit, render
from whisper_ane.cli import main as command

SENTENCE = "So that was when we first heard about the plan for it."
SECONDS_PER_WORD = 0.3
# From each key to the frame that shows it.
TIME_KEYS = """() => {
  window.waits = [];
  addEventListener("keydown", (key) => requestAnimationFrame(
    () => setTimeout(() => waits.push(performance.now() - key.timeStamp))), true);
}"""


def transcript(minutes: int) -> Result:
    texts, segments = SENTENCE.split(), []
    for number in range(minutes * 15):
        times = [round(4 * number + at * SECONDS_PER_WORD, 2) for at in range(len(texts) + 1)]
        segment = Segment(number, 0, times[0], times[-1], f" {SENTENCE}", [*range(14)], 0, 0, 1, 0)
        segment["speaker"] = speaker = f"SPEAKER_0{number // 3 % 2}"
        words = (Word(f" {text}", *times[at : at + 2], 0.9) for at, text in enumerate(texts))
        segment["words"] = [Word._with_keys(word | {"speaker": speaker}) for word in words]
        segments.append(segment)
    turns = [Turn(each.start, each.end, each.who) for each in segments]
    return Result(segments, "en", minutes * 60, turns=turns)


def measure(browser: Browser, minutes: int, folder: Path) -> str:
    path = folder / f"{minutes}.json"
    path.write_text(render(transcript(minutes), "json"))
    command(["render", str(path), "-o", str(folder), "-f", "srt,docx,rttm"])
    page, began = browser.new_page(), time.perf_counter()
    with edit(path, open_browser=False) as editor:
        page.goto(editor.url)
        status = expect(page.locator("#status"))
        status.to_have_text("Saved", timeout=600_000)
        opening = time.perf_counter() - began
        page.evaluate(TIME_KEYS)
        for word in SENTENCE.split()[:6]:
            page.keyboard.type(f"{word} ", delay=80)
            page.wait_for_timeout(400)
        status.to_have_text("Saved", timeout=600_000)
        began = time.perf_counter()
        with page.expect_response("**/change"):
            page.keyboard.press("Alt+2")
        json_saved = time.perf_counter() - began
        with page.expect_response("**/formats"):
            pass
        all_saved = time.perf_counter() - began
        waits = page.evaluate("waits")
    page.close()
    return (
        f"| {minutes} min | {opening:.1f} s | {statistics.median(waits):.0f} ms, at most "
        f"{max(waits):.0f} | {json_saved:.2f} s | {all_saved:.2f} s |"
    )


def main() -> None:
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        rows = [measure(browser, minutes, Path(folder)) for minutes in (18, 180)]
    print("| Transcript | Opening | A key | JSON saved | srt, docx and rttm too |")
    print("|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
