"""Transcripts for reading and editing: Markdown and Word."""

import io
import re
from pathlib import Path

from whisper_ane.output.paragraphs import make_paragraphs
from whisper_ane.transcribe.results import Result

_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>&~|#$]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def title_of(result: Result) -> str:
    return " ".join(Path(result.audio or "").stem.split()) or "Transcript"


def markdown(result: Result) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_MARKS.sub(r"\\\g<0>", text)

    blocks = [f"# {escape(title_of(result))}"]
    for paragraph in make_paragraphs(result.segments):
        # The text never begins a line, where more marks would mean something.
        who = f"**{escape(paragraph.who)}** " if paragraph.who else ""
        blocks.append(f"{who}({paragraph.time}) {escape(paragraph.text)}")
    return "\n\n".join(blocks) + "\n"


def word_document(result: Result) -> bytes:
    import docx
    from docx.shared import RGBColor

    def clean(text: str) -> str:
        return _NOT_IN_XML.sub("", text)

    document, title = docx.Document(), clean(title_of(result))
    properties = document.core_properties
    properties.title, properties.author, properties.comments = title[:255], "", ""
    document.add_heading(title, level=1)
    for paragraph in make_paragraphs(result.segments):
        block = document.add_paragraph()
        if paragraph.who:
            block.add_run(f"{clean(paragraph.who)}  ").bold = True
        block.add_run(f"{paragraph.time}\n").font.color.rgb = RGBColor(0x6B, 0x72, 0x80)
        block.add_run(clean(paragraph.text))
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()
