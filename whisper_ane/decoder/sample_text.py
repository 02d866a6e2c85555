"""The decoder's predictions along the sample clip's text, by which encoders are compared."""

import numpy as np

from whisper_ane.audio.sample import SAMPLE_TEXT
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.network import Network
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.kernels.numpy_form import log_sum_exp
from whisper_ane.kernels.operands import Floats


class SampleText:
    def __init__(self, tokenizer: Tokenizer, context: int) -> None:
        special = tokenizer.special
        language = "en" if "en" in special.languages else next(iter(special.languages), "en")
        start = [*tokenizer.start_tokens(language, "transcribe"), special.no_timestamps]
        self.tokens = [*start, *tokenizer.encode_phrase(SAMPLE_TEXT)][:context]
        self.targets = self.tokens[len(start) :]
        self.predicting = slice(len(start) - 1, None)  # the targets, and then the text's end

    def logprobs(self, network: Network, window: EncodedWindow) -> Floats:
        """[position, token]."""
        states = network.forward([self.tokens], network.new_cache([window], len(self.tokens)))
        logits = network.logits(states[self.predicting])
        return logits - log_sum_exp(logits)


def divergence(expected: Floats, found: Floats) -> float:
    """The mean KL in nats per token. Of several windows, the worst one's."""
    return float((np.exp(expected) * (expected - found)).sum(-1).mean(-1).max())
