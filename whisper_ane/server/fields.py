"""Reading a multipart form. Every option of `transcribe` is a field under its own name."""

import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import msgspec
from starlette.datastructures import FormData, UploadFile

from whisper_ane.common.options import (
    FilePath,
    Kind,
    Named,
    NamedOption,
    Numbers,
    Switch,
    options_of,
)
from whisper_ane.decoder.options import Languages, Phrases
from whisper_ane.server.errors import ApiError, naming_fields, warn_of_unused_field
from whisper_ane.transcribe.options import TranscribeOptions

# These mean nothing for an upload, spend the server's memory, fill its log or take paths.
_NOT_FOR_CLIENTS = ("sample_rate", "fp16", "batch_size", "verbose", "voices")
# Each clip is a window to encode, however short it is.
_MAX_CLIPS = 1000

# A client never gets to name a file on the server.
OPTION_FIELDS: dict[str, NamedOption] = {
    name: option
    for name, option in options_of(TranscribeOptions).items()
    if name not in _NOT_FOR_CLIENTS and not isinstance(option.kind, FilePath)
}
SURROUNDINGS = ("text_before", "text_after")  # in which spaces count, and so does no text at all
_MAPPINGS = [name for name, option in OPTION_FIELDS.items() if isinstance(option.kind, Named)]


def is_typed(options: Mapping[str, Any]) -> bool:
    """Whether the text is meant to be inserted as it is, with the spaces at its edges."""
    return bool(options.get("dictation")) or any(options.get(n) is not None for n in SURROUNDINGS)


class _JsonObject(Kind):
    wanted = 'a JSON object of texts, such as {"dove": "Dov"}'

    def convert(self, value: Any) -> dict[str, str]:
        try:
            return msgspec.json.decode(value, type=dict[str, str])
        except msgspec.DecodeError:
            raise ValueError from None


class Fields:
    """Reading a field removes it, so what is left at the end has had no effect."""

    def __init__(self, form: FormData) -> None:
        upload = form.get("file")
        if not isinstance(upload, UploadFile):
            raise ApiError(400, "Send the audio as the multipart field `file`.", "file")
        self.file: BinaryIO = upload.file
        self._values: dict[str, list[str]] = {}
        self._pairs: dict[str, dict[str, str]] = {}
        for field, value in form.multi_items():
            name, _, key = field.removesuffix("]").partition("[")
            if not isinstance(value, str):
                continue
            if key and name in _MAPPINGS:
                self._pairs.setdefault(name, {})[key] = value
            elif value.strip() or name in SURROUNDINGS:
                # Clients spell a list's items as `name`, `name[]` or `name[0]`.
                self._values.setdefault(re.sub(r"\[\d*\]$", "", field), []).append(value)

    def take(self, name: str, kind: Kind | NamedOption, default: Any = None) -> Any:
        values = self.take_all(name, kind)
        return values[-1] if values else default

    def take_all(self, name: str, kind: Kind | NamedOption) -> list[Any]:
        values = self._values.pop(name, [])
        if isinstance(kind, NamedOption):
            with naming_fields({kind.name: name}):
                return [kind.parse(value) for value in values]
        with naming_fields({}):
            return [kind.parse(name, value) for value in values]

    def take_options(self, switch: Switch | None = None) -> dict[str, Any]:
        """The remaining fields that are options of `transcribe`. Any others are logged."""
        options: dict[str, Any] = dict(self._pairs)
        for name in list(self._values):
            if (option := OPTION_FIELDS.get(name)) is None:
                warn_of_unused_field(name)
            elif isinstance(option.kind, Numbers | Phrases | Languages):
                options[name] = [item for items in self.take_all(name, option) for item in items]
            elif name in _MAPPINGS:
                options[name] = self.take(name, _JsonObject()) | options.get(name, {})
            elif switch and isinstance(option.kind, Switch):
                options[name] = self.take(name, switch)
            else:
                options[name] = self.take(name, option)
        if len(options.get("clip_timestamps", ())) > 2 * _MAX_CLIPS:
            message = f"A request may have up to {_MAX_CLIPS:,} clips. Join them, or send several."
            raise ApiError(400, message, "clip_timestamps")
        return options
