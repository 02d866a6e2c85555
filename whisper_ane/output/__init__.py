"""Results in the usual formats, and back from JSON."""

from whisper_ane.output.corrections import rename_speakers, replace_words
from whisper_ane.output.formats import ALL_FORMATS, FORMATS, render
from whisper_ane.output.layout import Layout
from whisper_ane.output.reading import load_result

__all__ = [
    "ALL_FORMATS", "FORMATS", "Layout", "load_result", "rename_speakers", "render", "replace_words",
]  # fmt: skip
