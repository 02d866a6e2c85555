"""Reading a multipart form. Every option of `transcribe` is a field under its own name."""

import re
from typing import Any, BinaryIO

from starlette.datastructures import FormData, UploadFile

from whisper_ane.common.errors import OptionError
from whisper_ane.common.options import FilePath, Kind, NamedOption, Numbers, options_of
from whisper_ane.decoder.options import Hotwords, Languages
from whisper_ane.server.errors import ApiError, warn_of_unused_field
from whisper_ane.transcribe.options import TranscribeOptions

# These mean nothing for an upload, or spend the server's memory or fill its log.
_NOT_FOR_CLIENTS = ("sample_rate", "fp16", "batch_size", "verbose")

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
        try:
            if isinstance(kind, NamedOption):
                return [kind.parse(value) for value in values]
            return [kind.parse(name, value) for value in values]
        except OptionError as error:
            raise ApiError(400, str(error), name) from None

    def take_options(self) -> dict[str, Any]:
        """The remaining fields that are options of `transcribe`. Any others are logged."""
        options = {}
        for name in list(self._values):
            if name not in OPTION_FIELDS:
                warn_of_unused_field(name)
            elif isinstance(OPTION_FIELDS[name].kind, Numbers | Hotwords | Languages):
                options[name] = self.take_joined(name, OPTION_FIELDS[name])
            else:
                options[name] = self.take(name, OPTION_FIELDS[name])
        return options

    def take_joined(self, name: str, option: NamedOption) -> list[Any]:
        """For an option that is a list: the items of every field of this name."""
        return [item for items in self.take_all(name, option) for item in items]
