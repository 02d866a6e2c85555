"""`mlx_whisper.load_models`."""

from whisper_ane.common.files import StrPath
from whisper_ane.compat import whisper
from whisper_ane.compat.adapting import open_model, warn_if_set
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.kernels.operands import Floats


class Whisper(whisper.Whisper):
    """Takes spectrograms with the frames first."""

    def _encode(self, mel: Floats) -> EncodedWindow:
        return super()._encode(mel.T)


def load_model(path_or_hf_repo: StrPath, dtype: object = None) -> Whisper:
    warn_if_set(dtype=dtype)
    return Whisper(open_model(path_or_hf_repo))
