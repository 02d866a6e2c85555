"""Speaker embeddings, from a model that reads Kaldi filterbanks, such as CAM++."""

from pathlib import Path

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.common.errors import ModelError
from whisper_ane.kernels.operands import Floats
from whisper_ane.speakers.models import first_line, open_session

FBANK_BINS = 80
FBANK_HOP = 160  # samples
FBANK_LENGTH = 400
FEWEST_FBANKS = 25  # CAM++ has nothing to go by in less


def filterbanks(samples: Floats) -> Floats:
    """As [frame, bin]."""
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0  # the same audio must give the same speakers
    options.mel_opts.num_bins = FBANK_BINS
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(SAMPLE_RATE, samples.tolist())
    fbank.input_finished()
    frames = [fbank.get_frame(index) for index in range(fbank.num_frames_ready)]
    return np.array(frames, np.float32).reshape(-1, FBANK_BINS)


class Embedder:
    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        # One trial run shows a model of the wrong kind before any long work.
        try:
            self._input = self._session.get_inputs()[0].name
            self.width = len(self(np.eye(150, FBANK_BINS, dtype=np.float32)))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ModelError(
                f"{path} is not a speaker embedding model: {first_line(error)}. Use one that turns "
                f"[batch, frames, {FBANK_BINS}] filterbanks into [batch, width], such as CAM++."
            ) from None

    def __call__(self, features: Floats) -> Floats:
        """The embedding of some frames of filterbanks, with a length of one."""
        features = np.resize(features, (max(len(features), FEWEST_FBANKS), FBANK_BINS))
        centred = features - features.mean(0)
        output = self._session.run(None, {self._input: centred[None]})[0]
        if output.ndim != 2 or not np.isfinite(output).all():
            raise ModelError("The speaker model's output is not a finite vector. Use another one.")
        return output[0] / max(float(np.linalg.norm(output)), 1e-12)
