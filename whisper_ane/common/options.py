"""Each option is defined once: as a key of a TypedDict, annotated with an `Option`.

Type checkers and editors read the TypedDict. The checks, `help()`, the command line's flags and
the server's fields all come from the annotations.
"""

import inspect
import math
import numbers
import os
import reprlib
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_type_hints

import msgspec

from whisper_ane.common.errors import Keyword, OptionError, UnknownOptionError

Options = TypeVar("Options", bound=Mapping[str, Any])
Function = TypeVar("Function", bound=Callable[..., Any])

MAX_TEXT_LENGTH = 100_000  # characters; a prompt has room for about 1,000
_ShortText = Annotated[str, msgspec.Meta(max_length=MAX_TEXT_LENGTH)]


class Kind(ABC):
    """What values an option takes. They may also come as text, from a flag or a form."""

    @property
    @abstractmethod
    def wanted(self) -> str:
        """Completes "Give ..." in an error."""

    @abstractmethod
    def convert(self, value: Any) -> Any:
        """The value in its one plain form. Raises TypeError or ValueError if it has none."""

    def parse(self, name: str, value: object) -> Any:
        try:
            return self.convert(value)
        except OptionError:
            raise
        except (TypeError, ValueError, OverflowError, msgspec.ValidationError):
            raise self.refusal(name, value) from None

    def refusal(self, name: str, value: object) -> OptionError:
        message = "%s cannot be %s. Give %s."
        return OptionError(message, Keyword(name), reprlib.repr(value), self.wanted)


@dataclass(frozen=True)
class Number(Kind):
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False

    @property
    def wanted(self) -> str:
        text = "a whole number" if self.whole else "a number"
        if self.low != -math.inf:
            text += f" from {self.low:g}"
        if self.high != math.inf:
            text += f" to {self.high:g}"
        return text

    @cached_property
    def _range(self) -> Any:
        low, high = (edge if math.isfinite(edge) else None for edge in (self.low, self.high))
        return Annotated[float, msgspec.Meta(ge=low, le=high)]

    def convert(self, value: Any) -> int | float:
        # msgspec knows only JSON's numbers: not NumPy's, nor text such as ".5".
        if not isinstance(value, str | numbers.Real) or math.isnan(float(value)):
            raise ValueError
        number = msgspec.convert(float(value), self._range)
        if not self.whole:
            return number
        if not number.is_integer():
            raise ValueError
        return int(cast(Any, value))  # not the float, which rounds a large seed


@dataclass(frozen=True)
class Switch(Kind):
    @property
    def wanted(self) -> str:
        return "True or False"

    def convert(self, value: Any) -> bool:
        # Through text, so that "False" is false and NumPy's booleans count.
        text = str(value).lower()
        return text != "none" and msgspec.convert(text, bool, strict=False)


@dataclass(frozen=True)
class Choice(Kind):
    choices: tuple[str, ...]

    @property
    def wanted(self) -> str:
        return f"one of: {', '.join(self.choices)}"

    def convert(self, value: Any) -> str:
        return msgspec.convert(str.lower(value), cast(Any, Literal)[self.choices])


@dataclass(frozen=True)
class Text(Kind):
    @property
    def wanted(self) -> str:
        return f"text of up to {MAX_TEXT_LENGTH:,} characters"

    def convert(self, value: Any) -> Any:
        return msgspec.convert(str.__str__(value), _ShortText)  # NumPy's strings count too


@dataclass(frozen=True)
class FilePath(Kind):
    @property
    def wanted(self) -> str:
        return "a file's path"

    def convert(self, value: Any) -> str:
        return os.fsdecode(value)


@dataclass(frozen=True)
class Named(Kind):
    """A mapping from names to values, which whoever uses them must check."""

    values: str  # what they are, for an error

    @property
    def wanted(self) -> str:
        return f"a mapping from names to {self.values}"

    def convert(self, value: Any) -> dict[str, Any]:
        return msgspec.convert(value, dict[str, Any])


@dataclass(frozen=True)
class Numbers(Kind):
    """A list, one number alone, or text with commas between them."""

    each: Number

    @property
    def wanted(self) -> str:
        return f"one or more values, each {self.each.wanted}"

    def convert(self, value: Any) -> list[Any]:
        if isinstance(value, str):
            value = value.replace(",", " ").split()
        elif isinstance(value, numbers.Real):
            value = [value]
        elif isinstance(value, bytes | Mapping):
            raise TypeError
        return [self.each.convert(item) for item in value]


@dataclass(frozen=True)
class Option:
    default: Any
    kind: Kind
    help: str


@dataclass(frozen=True)
class NamedOption(Option):
    name: str
    type: Any

    @property
    def is_nullable(self) -> bool:
        return type(None) in get_args(self.type)

    def parse(self, value: object) -> Any:
        is_number = isinstance(self.kind, Number)
        if is_number and isinstance(value, str) and value.lower() == "none":
            value = None
        if value is None and self.is_nullable:
            return None
        if value is None and not isinstance(self.kind, Switch):
            value = self.default
        return self.kind.parse(self.name, value)


@cache
def options_of(definition: type) -> dict[str, NamedOption]:
    """The options that a TypedDict defines, by name."""
    found = {}
    for name, hint in get_type_hints(definition, include_extras=True).items():
        value_type, option = get_args(hint)
        found[name] = NamedOption(option.default, option.kind, option.help, name, value_type)
    return found


def resolve(definition: type[Options], given: Mapping[str, Any]) -> Options:
    """Every option of `definition`, checked and in its plain form, with defaults for the rest."""
    known = options_of(definition)
    for name in given:
        if name not in known:
            guesses = get_close_matches(name, known, 1) or known
            message = f"There is no option %r here. Use {', '.join(['%s'] * len(guesses))}."
            raise UnknownOptionError(message, name, *map(Keyword, guesses))
    values = {name: option.parse(given.get(name, option.default)) for name, option in known.items()}
    return cast(Options, values)


def with_defaults(definition: type[Options], given: Mapping[str, Any]) -> Options:
    """Like `resolve`, for options that may be those of a wider definition."""
    known = options_of(definition)
    return resolve(definition, {name: given[name] for name in known if name in given})


def documents(definition: type) -> Callable[[Function], Function]:
    """Spells out a function's `**options` in its signature and its docstring, for `help()`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        lines = [inspect.getdoc(function) or "", "", "Options:"]
        for name, option in options_of(definition).items():
            keyword = inspect.Parameter.KEYWORD_ONLY
            parameters.append(
                inspect.Parameter(name, keyword, default=option.default, annotation=option.type)
            )
            lines += textwrap.wrap(
                f"{name}: {option.help}", 88, initial_indent="    ", subsequent_indent="        "
            )
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(lines)
        return function

    return decorate


def require_number(
    name: str, value: object, low: float, high: float = math.inf, whole: bool = False
) -> None:
    """For a value that is used as it is, so text does not pass. None does: it means off."""
    kind = Number(low, high, whole)
    if value is None:
        return
    if not isinstance(value, numbers.Integral if whole else numbers.Real):
        raise kind.refusal(name, value)
    kind.parse(name, value)
