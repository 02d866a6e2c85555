"""Many files: finding inputs, naming and guarding outputs, resuming, the table and search."""

from whisper_ane.archive.rendering import render_again, render_files
from whisper_ane.archive.report import Entry, Report
from whisper_ane.archive.searching import Hit, search

__all__ = ["Entry", "Hit", "Report", "render_again", "render_files", "search"]
