"""`whisper.load_model`, and the model that it returns."""

from typing import Self

from whisper_ane.bundle.description import Dimensions
from whisper_ane.bundle.stock import STOCK_MODELS
from whisper_ane.common.files import StrPath
from whisper_ane.compat.adapting import is_multilingual, open_model, warn_if_set
from whisper_ane.compat.whisper.decoding import decode, detect_language
from whisper_ane.compat.whisper.transcribe import transcribe
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.kernels.operands import Floats
from whisper_ane.model import Model

ModelDimensions = Dimensions


class Device(str):
    """torch takes it as a device's name, and it has a device's `type`."""

    @property
    def type(self) -> str:
        return str(self)


class Whisper:
    """Has no torch modules. `native` is the `whisper_ane.Model` that does the work."""

    device = Device("cpu")  # where its inputs should be

    def __init__(self, native: Model) -> None:
        self.native = native
        self.dims = native.dimensions
        self.is_multilingual = is_multilingual(native)
        self.num_languages = len(native.languages)

    transcribe = transcribe
    decode = decode
    detect_language = detect_language

    def _encode(self, mel: Floats) -> EncodedWindow:
        return self.native.encode_mel(mel)

    def to(self, device: object = None, *_: object, **__: object) -> Self:
        warn_if_set(device=device)
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: object = None) -> Self:
        return self.to("cuda")

    def eval(self) -> Self:
        return self


def available_models() -> list[str]:
    return [*STOCK_MODELS, "large", "turbo"]


def load_model(
    name: StrPath,
    device: object = None,
    download_root: StrPath | None = None,
    in_memory: bool = False,
) -> Whisper:
    """`name` is a stock name, a checkpoint's path, or any model of whisper-ane's."""
    warn_if_set(device=device, download_root=download_root, in_memory=in_memory)
    return Whisper(open_model(name))
