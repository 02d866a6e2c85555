"""Checkpoints to bundles. The work, and torch with it, stays in a child process."""

from whisper_ane.generator.exporting import export
from whisper_ane.generator.generating import generate

__all__ = ["export", "generate"]
