"""`mlx_whisper.writers`: openai-whisper's, but the output's name may lead into a folder."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from whisper_ane.common.files import StrPath
from whisper_ane.compat.whisper import utils
from whisper_ane.compat.whisper.utils import Options, format_timestamp, get_start

__all__ = [
    "ResultWriter", "WriteJSON", "WriteSRT", "WriteTSV", "WriteTXT", "WriteVTT",
    "format_timestamp", "get_start", "get_writer",
]  # fmt: skip


class ResultWriter(utils.ResultWriter):
    def __call__(  # type: ignore[override]
        self,
        result: Mapping[str, Any],
        output_name: StrPath,
        options: Options = None,
        **kwargs: Any,
    ) -> None:
        self._save(result, Path(self.output_dir, output_name), options, **kwargs)


class WriteTXT(ResultWriter, utils.WriteTXT): ...


class WriteVTT(ResultWriter, utils.WriteVTT): ...


class WriteSRT(ResultWriter, utils.WriteSRT): ...


class WriteTSV(ResultWriter, utils.WriteTSV): ...


class WriteJSON(ResultWriter, utils.WriteJSON): ...


def get_writer(output_format: str, output_dir: StrPath) -> Callable[..., None]:
    writers = (WriteTXT, WriteVTT, WriteSRT, WriteTSV, WriteJSON)
    return utils.choose_writer(writers, output_format, output_dir)
