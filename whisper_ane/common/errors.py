"""Errors that a user can cause. Each message names the cause and the cure."""

from collections.abc import Iterator
from contextlib import contextmanager


class WhisperAneError(Exception):
    """The base of every error that whisper-ane raises on purpose."""


class OptionError(WhisperAneError, ValueError):
    """An option has a value that cannot be used."""


class UnknownOptionError(OptionError, TypeError):
    """There is no option of that name."""


class AudioError(WhisperAneError):
    """The audio cannot be read."""


class ModelError(WhisperAneError):
    """A checkpoint or a bundle is missing, damaged or of the wrong kind."""


class FormatError(ModelError):
    """What a reader found wrong. `reading` adds where, and what to do."""


class CoreMLError(WhisperAneError):
    """Core ML cannot compile, load or run the encoder."""


class StorageError(WhisperAneError):
    """A file cannot be written."""


class Cancelled(WhisperAneError):
    """The caller's `cancel` event was set."""


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{name} cannot be {value!r}. Use one of: {', '.join(choices)}.")


@contextmanager
def reading(source: object, cure: str = "Download or export it again.") -> Iterator[None]:
    try:
        yield
    except (FormatError, OSError) as error:
        raise ModelError(f"Cannot use {source}: {error}. {cure}") from error
