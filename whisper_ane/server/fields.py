"""Reading a multipart form. Every option of `transcribe` is a field under its own name."""

import re
from typing import Any, BinaryIO

from starlette.datastructures import FormData, UploadFile

from whisper_ane.common.options import FilePath, Kind, NamedOption, Numbers, Switch, options_of
from whisper_ane.decoder.options import Languages, Phrases
from whisper_ane.server.errors import ApiError, naming_fields, warn_of_unused_field
from whisper_ane.transcribe.options import TranscribeOptions

# These mean nothing for an upload, or spend the server's memory or fill its log.
_NOT_FOR_CLIENTS = ("sample_rate", "fp16", "batch_size", "verbose")
# Each clip is a window to encode, however short it is.
_MAX_CLIPS = 1000

# A client never gets to name a file on the server.
OPTION_FIELDS: dict[str, NamedOption] = {
    name: option
    for name, option in options_of(TranscribeOptions).items()
    if name not in _NOT_FOR_CLIENTS and not isinstance(option.kind, FilePath)
}


class Fields:
    """Reading a field removes it, so what is left at the end has had no effect."""

    def __init__(self, form: FormData) -> None:
        upload = form.get("file")
        if not isinstance(upload, UploadFile):
            raise ApiError(400, "Send the audio as the multipart field `file`.", "file")
        self.file: BinaryIO = upload.file
        self._values: dict[str, list[str]] = {}
        for name, value in form.multi_items():
            if isinstance(value, str) and value.strip():
                # Clients spell a list's items as `name`, `name[]` or `name[0]`.
                self._values.setdefault(re.sub(r"\[\d*\]$", "", name), []).append(value)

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
        options: dict[str, Any] = {}
        for name in list(self._values):
            if (option := OPTION_FIELDS.get(name)) is None:
                warn_of_unused_field(name)
            elif isinstance(option.kind, Numbers | Phrases | Languages):
                options[name] = [item for items in self.take_all(name, option) for item in items]
            elif switch and isinstance(option.kind, Switch):
                options[name] = self.take(name, switch)
            else:
                options[name] = self.take(name, option)
        if len(options.get("clip_timestamps", ())) > 2 * _MAX_CLIPS:
            message = f"A request may have up to {_MAX_CLIPS:,} clips. Join them, or send several."
            raise ApiError(400, message, "clip_timestamps")
        return options
