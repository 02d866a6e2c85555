"""Results in the usual formats, and back from JSON."""

from whisper_ane.output.corrections import Corrections, rename_speakers, replace_words
from whisper_ane.output.edits import with_edits
from whisper_ane.output.formats import ALL_FORMATS, FORMATS, render
from whisper_ane.output.layout import Layout
from whisper_ane.output.paragraphs import talk_time, talk_time_text
from whisper_ane.output.playback import find_recording
from whisper_ane.output.reading import load_result, parse_result
from whisper_ane.output.redacting import redact
from whisper_ane.output.replacement_file import read_replacements

__all__ = [
    "ALL_FORMATS", "FORMATS", "Corrections", "Layout", "find_recording", "load_result",
    "parse_result", "read_replacements", "redact", "rename_speakers", "render", "replace_words",
    "talk_time", "talk_time_text", "with_edits",
]  # fmt: skip
