"""Correcting a transcript in the browser, while listening to it."""

from whisper_ane.editor.serving import Editor, edit

__all__ = ["Editor", "edit"]
