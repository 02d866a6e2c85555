"""The self-check: what was saved must behave as the reference model does."""

from pathlib import Path

import numpy as np

from whisper_ane.audio.mel import Mel
from whisper_ane.audio.sample import SAMPLE_TEXT, sample_audio
from whisper_ane.bundle.bundle import GeneratedBundle, Package
from whisper_ane.bundle.description import Description
from whisper_ane.common import machine
from whisper_ane.common.control import Control
from whisper_ane.common.errors import ModelError
from whisper_ane.common.files import remove
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.network import Network
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.probe import Probe
from whisper_ane.encoder.coreml.runtime import runtime_problem
from whisper_ane.encoder.coreml.worker import INPUT
from whisper_ane.encoder.cpu import CpuEncoder
from whisper_ane.generator.lint import lint
from whisper_ane.kernels import load_kernels
from whisper_ane.kernels.numpy_form import log_sum_exp
from whisper_ane.kernels.operands import Floats

# An overflowing norm ruins a few frames, which the overall figure hides.
MIN_COSINE, MIN_FRAME_COSINE = 0.995, 0.9
MIN_SPEECH_ADVANTAGE = 1.0  # nats per token
MAX_DIVERGENCE, MAX_COMPRESSED_DIVERGENCE = 0.1, 0.3  # mean KL, in nats per token
_REPORT = "Please report this, with the checkpoint's name."


def failure(what: str, cure: str = _REPORT) -> ModelError:
    return ModelError(f"The self-check failed, so nothing was saved: {what}. {cure}")


class Prober:
    """Lints and runs saved packages: through Core ML on a Mac, else through the simulator."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.simulated = not machine.is_apple_silicon() or bool(runtime_problem(simulated=False))
        self._probe = Probe(folder, self.simulated)

    def stage(self, package: Package) -> Stage:
        """On a Mac the cache's own entry, so that checking also compiles and warms it."""
        if self.simulated:
            return Stage(package.path, self._folder / "compiled", simulated=True)
        return Stage.of(package, simulated=False)

    def run(self, stage: Stage, x: Floats, input_name: str = INPUT) -> dict[str, Floats]:
        if problems := lint(stage.package):
            raise failure(f"{stage.package.name} does not suit the Neural Engine, as {problems[0]}")
        (outputs,) = self._probe.run(stage, [x], input_name)
        if self.simulated:
            remove(stage.folder)
        return outputs

    def __enter__(self) -> "Prober":
        return self

    def __exit__(self, *_: object) -> None:
        self._probe.close()


def cosines(found: Floats, expected: Floats) -> tuple[float, float]:
    """Overall and for the worst frame, of (1, channels, 1, frames)."""
    a, b = (x[0, :, 0].astype(np.float64) for x in (found, expected))
    ab, aa, bb = (a * b).sum(0), (a * a).sum(0), (b * b).sum(0)
    tiny = 1e-12  # two empty frames are alike
    return (
        float((ab.sum() + tiny) / (np.sqrt(aa.sum() * bb.sum()) + tiny)),
        float(((ab + tiny) / (np.sqrt(aa * bb) + tiny)).min()),
    )


def check_output(name: str, found: Floats, expected: Floats) -> None:
    overall, worst = cosines(found, expected)
    if not (overall >= MIN_COSINE and worst >= MIN_FRAME_COSINE):
        raise failure(
            f"{name} strays from the float32 model (cosine {overall:.4f}, worst frame "
            f"{worst:.3f}), as it does when activations overflow fp16"
        )


class SampleText:
    """The sample clip's known text, as the decoder is fed it."""

    def __init__(self, vocabulary: list[bytes], description: Description) -> None:
        special = description.special_tokens
        tokenizer = Tokenizer(vocabulary, special)
        language = "en" if "en" in special.languages else next(iter(special.languages), "en")
        start = [*tokenizer.start_tokens(language, "transcribe"), special.no_timestamps]
        tokens = start + tokenizer.encode_phrase(SAMPLE_TEXT)
        self.tokens = tokens[: description.dimensions.n_text_ctx]
        self.targets = self.tokens[len(start) :]
        self.predicting = slice(len(start) - 1, -1)  # the positions that predict the targets


class CpuModel:
    """A bundle as `run` would use it on the CPU."""

    def __init__(self, bundle: GeneratedBundle) -> None:
        dims = bundle.description.dimensions
        kernels = load_kernels("auto", None, dims.audio_heads, dims.text_heads)
        weights = bundle.decoder_weights(kernels)
        self.mel = Mel(weights.file.mel_filters, kernels)
        self.text = SampleText(weights.file.vocabulary, bundle.description)
        self.network = Network(weights)
        self._encoder = CpuEncoder(bundle.encoder_weights(kernels))

    def encode(self, mel: Floats) -> EncodedWindow:
        return self._encoder.submit(mel, Control())()

    def logprobs(self, window: EncodedWindow) -> Floats:
        """[position, token] along the sample's text."""
        tokens = self.text.tokens
        states = self.network.forward([tokens], self.network.new_cache([window], len(tokens)))
        logits = self.network.logits(states[self.text.predicting])
        return logits - log_sum_exp(logits)


def check_speech(bundle: GeneratedBundle) -> None:
    """A wrong tensor name would fool both sides of a comparison, but not this."""
    model = CpuModel(bundle)

    def score(samples: Floats) -> float:
        logprobs, targets = model.logprobs(model.encode(model.mel(samples))), model.text.targets
        return float(logprobs[np.arange(len(targets)), targets].mean())

    on_speech, on_silence = score(sample_audio()), score(np.zeros_like(sample_audio()))
    if not on_speech - on_silence >= MIN_SPEECH_ADVANTAGE:
        raise failure(
            f"the model hears no speech (a known sentence scores {on_speech:.2f} "
            f"per token on its audio and {on_silence:.2f} on silence)",
            "Check that the weights and the tokenizer belong together. If the checkpoint knows "
            "no English, pass --skip-speech-check.",
        )


def check_decoder(
    found: Floats, expected: Floats, what: str, compression: str | None = None
) -> None:
    divergence = (np.exp(expected) * (expected - found)).sum(1).mean()
    if divergence <= (MAX_COMPRESSED_DIVERGENCE if compression else MAX_DIVERGENCE):
        return
    if compression:
        cure = "Use --encoder-weights f16" + " or int8." * (compression != "int8")
        raise failure(f"{compression} weights ruin the transcript (KL {divergence:.2f})", cure)
    cure = "Try --decoder-weights f16."
    raise failure(f"the decoder over {what} strays from the original (KL {divergence:.2f})", cure)
