"""Results as text in the usual formats."""

from whisper_ane.output.formats import FORMATS, render
from whisper_ane.output.subtitles import Layout

__all__ = ["FORMATS", "Layout", "render"]
