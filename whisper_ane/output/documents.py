"""Transcripts for reading and editing: Markdown and Word."""

import io
from typing import Any

import regex

from whisper_ane.output.paragraphs import make_paragraphs, talk_shares, title_of
from whisper_ane.text.words import RIGHT_TO_LEFT_MARK, is_right_to_left
from whisper_ane.transcribe.results import Result

_MARKDOWN_MARKS = regex.compile(r"[\\`*_\[\]<>&~|#$]")
_LINE_START_MARK = regex.compile(r"(?<=\n)(?=[-+=:])|(?<=\n\d+)(?=[.)])")
_NOT_IN_XML = regex.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_LEFT_TO_RIGHT_MARK = "\u200e"
_R, _L = r"\p{Bidi_Class=R}\p{Bidi_Class=AL}", r"\p{Bidi_Class=L}"
# Words in the other direction than their paragraph's, with the spaces and marks between them.
_AGAINST = {
    False: regex.compile(rf"([{_R}](?:[^{_L}]*[{_R}])?\p{{M}}*)"),
    True: regex.compile(rf"([{_L}](?:[^{_R}]*[{_L}])?[\p{{M}}\d_]*)"),
}


def markdown(result: Result) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_MARKS.sub(r"\\\g<0>", text)

    blocks = [f"# {escape(title_of(result))}"]
    if talk := ", ".join(map(" ".join, talk_shares(result))):
        blocks.append(f"Talk time: {escape(talk)}")
    for paragraph in make_paragraphs(result.segments, result.language):
        # Viewers take a paragraph's direction from its first letter, which may be a label's.
        mark = RIGHT_TO_LEFT_MARK * paragraph.is_right_to_left
        who = f"**{mark}{escape(paragraph.who)}{mark}** " if paragraph.who else mark
        text = _LINE_START_MARK.sub(r"\\", escape(paragraph.text))
        text = regex.sub(r"(?<!\n)\n(?!\n)", "\\\\\n", text)  # a line break that was dictated
        blocks.append(f"{who}({paragraph.time}) {text}")
    return "\n\n".join(blocks) + "\n"


def word_document(result: Result) -> bytes:
    import docx
    from docx.shared import RGBColor

    document, title = docx.Document(), _NOT_IN_XML.sub("", title_of(result))
    properties = document.core_properties
    properties.title, properties.author, properties.comments = title[:255], "", ""
    properties.language = _NOT_IN_XML.sub("", result.language or "")[:255]
    # Appending searches the whole body each time, and inserting before a paragraph does not.
    end = document.add_paragraph()
    is_reversed = is_right_to_left(result.text)
    _Block(end, is_reversed, style="Heading 1").write(title)
    if shares := talk_shares(result):
        _Block(end, is_reversed, style="Heading 2").write("Talk time", "en")
    for who, share in shares:
        block = _Block(end, is_reversed)
        block.write_name(who)
        block.write(share)
    for paragraph in make_paragraphs(result.segments, result.language):
        block = _Block(end, paragraph.is_right_to_left)
        if paragraph.who:
            block.write_name(paragraph.who)
        block.write(f"{paragraph.time}\n", colour=RGBColor(0x6B, 0x72, 0x80))
        block.write(paragraph.text, paragraph.language)
    document.element.body.remove(end._p)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


class _Block:
    """A paragraph in Word, which guesses neither direction nor language from the text."""

    def __init__(self, before: Any, is_reversed: bool, style: str | None = None) -> None:
        from docx.oxml import OxmlElement

        self._paragraph = before.insert_paragraph_before(style=style)
        self._is_reversed = is_reversed
        if is_reversed:
            self._paragraph._p.get_or_add_pPr().append(OxmlElement("w:bidi"))

    def write_name(self, name: str) -> None:
        """A mark keeps a name in the other direction from taking the time after it along."""
        mark = RIGHT_TO_LEFT_MARK if self._is_reversed else _LEFT_TO_RIGHT_MARK
        self.write(f"{name}{mark * (is_right_to_left(name) != self._is_reversed)}  ", bold=True)

    def write(
        self, text: str, language: str | None = None, bold: bool = False, colour: Any = None
    ) -> None:
        from docx.oxml import OxmlElement
        from docx.oxml.ns import qn

        parts = _AGAINST[self._is_reversed].split(_NOT_IN_XML.sub("", text))
        for at, part in enumerate(parts):
            if not part:
                continue
            run = self._paragraph.add_run(part)
            if bold:
                run.font.bold = run.font.cs_bold = True
            if colour:
                run.font.color.rgb = colour
            if self._is_reversed != bool(at % 2):
                run.font.rtl = True
            if language and regex.fullmatch("[a-z]{2,3}", language):
                # The language picks the dictionary, and the shapes of Chinese characters.
                tags = {qn(f"w:{kind}"): tag for kind, tag in _language_tags(language).items()}
                run._r.get_or_add_rPr().append(OxmlElement("w:lang", tags))


def _language_tags(language: str) -> dict[str, str]:
    """Word keeps one language for East Asian scripts, one for complex ones and one for the rest."""
    import langcodes

    full = langcodes.Language.get(language).maximize()
    tag = f"{full.language}-{full.territory}"
    if full.script in ("Hans", "Hant", "Jpan", "Kore"):
        return {"eastAsia": tag}
    is_simple = full.script in ("Latn", "Cyrl", "Grek", "Armn", "Geor", "Ethi")
    return {"val" if is_simple else "bidi": tag}
