"""What is left after `--redact numbers`, in the formats and in the page's sound."""

import argparse
import base64
import csv
import io
import json
import re
import tempfile
from pathlib import Path

import docx
import peers
from speech_set import print_table, recordings

import whisper_ane
from whisper_ane.output import ALL_FORMATS, redact, render

# Written apart from the product's rule, and for English only.
ONE = "zero|oh|one|two|three|four|five|six|seven|eight|nine"
ONE += "|first|second|third|(?:four|fif|six|seven|eigh|nin)th"
TWO = "ten|eleven|twelve|[a-z]+teen|hundred"
TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"


def has_run(text: str) -> bool:
    """Four digits in a row, in figures or in words, whatever marks stand between them."""
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text.lower())
    spellings = {
        rf"(?:{ONE}) hundred(?: and)?(?= (?:{TENS}|{TWO}))": "1",
        rf"{TENS}[ -](?!zero|oh)(?:{ONE})|{TENS}|{TWO}": "11",
        ONE: "1",
        "thousand|million": "111",
    }
    for words, digits in spellings.items():
        text = re.sub(rf"\b(?:{words})\b", digits, text)
    return bool(re.search(r"\d(?:\W*\d){3}", text))


def text_of(content: str | bytes, name: str) -> str:
    """Without the format's own times and counts."""
    if isinstance(content, bytes):
        content = "\n".join(each.text for each in docx.Document(io.BytesIO(content)).paragraphs)
    if name == "json":
        stored = json.loads(content)
        words = "".join(word["word"] for each in stored["segments"] for word in each["words"])
        tokens = [token for each in stored["segments"] for token in each["tokens"]]
        return f"{stored['text']} and {words} and {tokens} and {stored['audio']}"
    if name in ("csv", "tsv"):
        rows = csv.DictReader(io.StringIO(content), delimiter="," if name == "csv" else "\t")
        return " ".join(row["text"] for row in rows)
    if name == "html":
        content = content.replace("</title>", " and ")  # the heading repeats it
        content = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", content, flags=re.DOTALL)
    return re.sub(r"(?m)^\d+\n(?=.*-->)|^.*-->.*$|\d:\d\d:\d\d|^\[\d\d:\d\d\.\d\d\]", "", content)


def sound_of(page: str) -> bytes:
    return base64.b64decode(page.partition('id="recording">')[2].partition("<")[0])


def measure(model: whisper_ane.Model, name: str, stored: Path) -> list[object]:
    items = recordings(name)
    before = after = heard = words = kept = 0
    for item in items:
        result = model.transcribe(item.path, language=item.language, word_timestamps=True)
        redacted = redact(result, "numbers")
        stored.write_text(render(redacted, "json"), "utf-8")
        formats = {each: render(redacted, each) for each in ALL_FORMATS if each != "rttm"}
        sound = sound_of(render(whisper_ane.load_result(stored), "html"))
        assert sound == sound_of(formats["html"])
        again = model.transcribe(sound, language=item.language).text
        before += has_run(result.text)
        after += any(has_run(text_of(content, each)) for each, content in formats.items())
        heard += has_run(again)
        if has_run(again):
            print(f"{Path(item.path).name}: {redacted.text!r} was heard as {again!r}")
        words += len(redacted.text.replace("[redacted]", "").strip(" .").split())
        kept += len(again.split())
    return [name, len(items), before, after, heard, words, kept]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["calls", "numbers"])
    parser.add_argument("--model", default="base")
    arguments = parser.parse_args()
    model = whisper_ane.load_model(arguments.model, threads=peers.THREADS)
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(model, name, Path(folder, "a.json")) for name in arguments.sets]
    header = ["Set", "Files", "With a run before", "In any format after", "In the page's sound"]
    print_table([*header, "Words left", "Words heard in the page"], rows)


if __name__ == "__main__":
    main()
