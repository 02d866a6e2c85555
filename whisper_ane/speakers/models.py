"""Finding and opening the two ONNX models."""

import logging
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from whisper_ane.common.control import Control
from whisper_ane.common.errors import Keyword, ModelError, OptionError
from whisper_ane.common.files import StrPath, digest_of

MODEL_VARIABLE = "WHISPER_ANE_SPEAKER_MODEL"
_OPTION = Keyword("speaker_model")
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"

log = logging.getLogger(__name__)


class HubFile(NamedTuple):
    repository: str
    name: str
    revision: str
    sha256: str


SEGMENTATION = HubFile(
    "onnx-community/pyannote-segmentation-3.0",
    "onnx/model.onnx",
    "733a93b6473d019a773298e08cefa686894b1854",
    "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
)
EMBEDDING = HubFile(
    "csukuangfj/speaker-embedding-models",
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
)


def require_extra() -> None:
    needed = ("onnxruntime", "kaldi_native_fbank", "scipy")
    missing = [name for name in needed if find_spec(name) is None]
    if missing:
        raise ModelError(
            f"Telling speakers apart needs {' and '.join(missing)}. "
            'Run `pip install ".[speakers]"` in the whisper-ane folder.'
        )


def find_embedding_model(chosen: StrPath | None, control: Control) -> Path:
    """The caller's file, else the one that the environment names, else the hub's."""
    require_extra()
    if chosen is not None and not isinstance(chosen, str | os.PathLike):
        raise OptionError("%s cannot be %r. Give the path of an ONNX file.", _OPTION, chosen)
    name = os.fspath(chosen) if chosen is not None else os.environ.get(MODEL_VARIABLE) or None
    if name is None:
        return fetch(EMBEDDING, control)
    path = os.path.expanduser(name)
    if not os.path.isfile(path):
        raise ModelError(
            "The speaker model %s is not a file. Correct %s, or leave it out to download one.",
            name,
            MODEL_VARIABLE if chosen is None else _OPTION,
        )
    return Path(path)


def fetch(file: HubFile, control: Control) -> Path:
    """The revision is a commit, so a file in the cache is used without asking the hub."""
    from huggingface_hub import try_to_load_from_cache

    control.check()
    # The hub's download function goes online for its user agent, even if it has the file.
    cached = try_to_load_from_cache(file.repository, file.name, revision=file.revision)
    path = Path(cached) if isinstance(cached, str) else _download(file, control)
    if digest_of(path) != file.sha256:
        raise ModelError(f"{path.resolve()} is damaged. Delete it, and it is downloaded again.")
    return path


def _download(file: HubFile, control: Control) -> Path:
    from whisper_ane.common.hub import download

    try:
        return download(file.repository, file.name, file.revision, control)
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        cause = f"Cannot download {file.name} from {file.repository}: {first_line(error)}"
        if file is SEGMENTATION:
            raise ModelError(f"{cause}. Check the network, then try again.") from None
        message = "%s. Check the network, or give the path of a copy with %s or in %s."
        raise ModelError(message, cause, _OPTION, MODEL_VARIABLE) from None


def _import_without_telemetry() -> ModuleType:
    """onnxruntime reports to Microsoft, unless a variable forbids it when it is first imported."""
    if "onnxruntime" in sys.modules and os.environ.get(_NO_TELEMETRY) != "1":
        log.warning(
            "This program imported onnxruntime with its telemetry on. Its events are now off, but "
            "it may still report that it started. Set %s=1 before the import.",
            _NO_TELEMETRY,
        )
    os.environ[_NO_TELEMETRY] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # all that can be done after an earlier import
    return onnxruntime


def open_session(path: Path) -> Any:
    """Runs on the calling thread alone: whole windows in parallel use the cores better."""
    onnxruntime = _import_without_telemetry()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, so they need not be printed too
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(
            f"Cannot use {path} as an ONNX model: {first_line(error)}. Download it again."
        ) from None


def first_line(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
