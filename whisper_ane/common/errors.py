"""Errors that a user can cause. Each message names the cause and the cure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Keyword:
    """An option that an error or a log line names, so that each front end can spell it."""

    name: str
    value: object = None  # the setting that is meant, if any

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


Spell = Callable[[Keyword], str]


def fill(message: str, values: Sequence[object], spell: Spell = str) -> str:
    """Formats as `logging` does. Keywords, also those of an inner error, go through `spell`."""

    def spelled(value: object) -> object:
        if isinstance(value, WhisperAneError):
            return value.spelled(spell)
        return spell(value) if isinstance(value, Keyword) else value

    return message % tuple(map(spelled, values)) if values else message


class WhisperAneError(Exception):
    """The base of every error that whisper-ane raises on purpose.

    Arguments after the message fill its `%s`. A user's text goes there too, never into a
    message that has arguments.
    """

    def spelled(self, spell: Spell) -> str:
        message, *values = self.args or ("",)
        return fill(str(message), values, spell)

    def __str__(self) -> str:
        return self.spelled(str)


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
        message = "%s cannot be %r. Use one of: %s."
        raise OptionError(message, Keyword(name), value, ", ".join(choices))


@contextmanager
def reading(source: object, cure: str = "Download or export it again.") -> Iterator[None]:
    try:
        yield
    except (FormatError, OSError) as error:
        raise ModelError(f"Cannot use {source}: {error}. {cure}") from error
