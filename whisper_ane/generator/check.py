"""The self-check: what was saved must behave as the reference model does."""

from collections.abc import Sequence

import numpy as np

from whisper_ane.audio import WINDOW_SAMPLES
from whisper_ane.audio.mel import Mel
from whisper_ane.audio.sample import sample_audio
from whisper_ane.bundle.bundle import GeneratedBundle
from whisper_ane.common.control import Control
from whisper_ane.common.errors import Keyword, ModelError
from whisper_ane.decoder.network import Network
from whisper_ane.decoder.sample_text import SampleText
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.encoder import short
from whisper_ane.encoder.cpu import CpuEncoder
from whisper_ane.kernels import load_kernels
from whisper_ane.kernels.operands import Floats

MIN_SPEECH_ADVANTAGE = 1.0  # nats per token
# The decoder's mean KL against the float32 model, in nats per token, on the worst of the windows.
MAX_DIVERGENCE, MAX_QUANTIZED_DIVERGENCE, MAX_COMPRESSED_DIVERGENCE = 0.02, 0.1, 0.3
_RUINED_FRAME = 0.5  # a cosine. Sound fp16 arithmetic can bring a single frame well under 0.9.
_REPORT = "Please report this, with the checkpoint's name."


class CheckFailed(ModelError):
    """`keywords` fill the `%s` of `cure`."""

    def __init__(self, reason: str, cure: str = _REPORT, *keywords: Keyword) -> None:
        message = f"The self-check failed, so nothing was saved: %s. {cure}"
        super().__init__(message, reason, *keywords)
        self.reason = reason


def check_mels(mel: Mel) -> list[Floats]:
    """The sample sentence: cut short, in noise, and filling a window at full volume.

    The first is the window whose padding is stored. All but the last fit a short window.
    """
    loud = np.clip(4 * np.resize(sample_audio(), WINDOW_SAMPLES), -1, 1)
    return [short.stored_mel(mel), short.level(mel(short.check_audio())), mel(loud)]


def worst_frame(found: Sequence[Floats], expected: Sequence[Floats]) -> float:
    """The lowest cosine, over windows of (1, channels, 1, frames)."""
    a, b = (np.stack(windows)[:, 0, :, 0].astype(np.float64) for windows in (found, expected))
    ab, aa, bb = (a * b).sum(1), (a * a).sum(1), (b * b).sum(1)
    lengths = np.sqrt(aa * bb)
    return float(np.divide(ab, lengths, out=1.0 * (aa == bb), where=lengths > 0).min())


class CpuModel:
    """A bundle as `run` would use it on the CPU."""

    def __init__(self, bundle: GeneratedBundle) -> None:
        dims = bundle.description.dimensions
        self.kernels = kernels = load_kernels("auto", None, dims.audio_heads, dims.text_heads)
        weights = bundle.decoder_weights(kernels)
        tokenizer = Tokenizer(weights.file.vocabulary, bundle.description.special_tokens)
        self.mel = Mel(weights.file.mel_filters, kernels)
        self.text = SampleText(tokenizer, dims.n_text_ctx)
        self.encoder = CpuEncoder(bundle, kernels)
        self._network = Network(weights)

    def logprobs(self, mel: Floats) -> Floats:
        """[position, token] along the sample's text."""
        return self.text.logprobs(self._network, self.encoder.submit(mel, Control())())


def check_speech(bundle: GeneratedBundle) -> None:
    """A wrong tensor name would fool both sides of a comparison, but not this."""
    model = CpuModel(bundle)

    def score(samples: Floats) -> float:
        logprobs, targets = model.logprobs(model.mel(samples)), model.text.targets
        return float(logprobs[np.arange(len(targets)), targets].mean())

    on_speech, on_silence = score(sample_audio()), score(np.zeros_like(sample_audio()))
    if not on_speech - on_silence >= MIN_SPEECH_ADVANTAGE:
        raise CheckFailed(
            f"the model hears no speech (a known sentence scores {on_speech:.2f} "
            f"per token on its audio and {on_silence:.2f} on silence)",
            "Check that the weights and the tokenizer belong together. If the checkpoint knows "
            "no English, pass %s.",
            Keyword("skip_speech_check", True),
        )


def check_cpu_encoder(divergence: float) -> None:
    if not divergence <= MAX_QUANTIZED_DIVERGENCE:
        what = f"the cpu encoder and decoder stray from the original (KL {divergence:.2f})"
        raise CheckFailed(what, "Try %s.", Keyword("decoder_weights", "f16"))


def check_packages(divergence: float, encoder_weights: str, cosines: dict[str, float]) -> None:
    """The KL decides. `cosines` has each package's worst frame, which only explains a failure."""
    if divergence <= (MAX_DIVERGENCE if encoder_weights == "f16" else MAX_COMPRESSED_DIVERGENCE):
        return
    if encoder_weights != "f16":
        what = f"{encoder_weights} weights ruin the transcript (KL {divergence:.2f})"
        cure = "Use %s." if encoder_weights == "int8" else "Use %s or int8."
        raise CheckFailed(what, cure, Keyword("encoder_weights", "f16"))
    what = f"the Core ML encoder changes what the decoder reads (KL {divergence:.3f})"
    for name, cosine in cosines.items():
        if not cosine >= _RUINED_FRAME:
            what += (
                f". {name} is the first to ruin a frame (cosine {cosine:.2f}), as happens when "
                "activations overflow fp16"
            )
            break
    raise CheckFailed(what)
