"""Everything about a model but its weights and its vocabulary."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

from whisper_ane.bundle.languages import LANGUAGES
from whisper_ane.common.errors import FormatError
from whisper_ane.kernels.operands import Heads

AUDIO_POSITIONS = 1500
TIMESTAMP_COUNT = 1501
ENGLISH_ONLY_SIZE, MULTILINGUAL_SIZE, V3_SIZE = 51864, 51865, 51866
OUTPUT_PROJECTION = "decoder.proj_out.weight"  # stored only when it is not the token embedding
TOKEN_EMBEDDING = "decoder.token_embedding.weight"

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Dimensions:
    """OpenAI's names, in the order of a ggml file's header."""

    n_vocab: int
    n_audio_ctx: int
    n_audio_state: int
    n_audio_head: int
    n_audio_layer: int
    n_text_ctx: int
    n_text_state: int
    n_text_head: int
    n_text_layer: int
    n_mels: int

    def __post_init__(self) -> None:
        limits = (1 << 20, AUDIO_POSITIONS, 8192, 128, 128, 8192, 8192, 128, 128, 512)
        pairs = zip(astuple(self), limits, strict=True)
        if not (
            all(type(size) is int and 0 < size <= limit for size, limit in pairs)
            and self.n_audio_ctx == AUDIO_POSITIONS
            and self.n_text_ctx >= 16
            and self.n_audio_state == self.n_text_state
            and self.n_audio_state % self.n_audio_head == self.n_text_state % self.n_text_head == 0
            and self.n_mels % 16 == 0
        ):
            raise FormatError(f"no Whisper model with 30 s windows has these sizes: {self}")

    @property
    def audio_heads(self) -> Heads:
        return Heads(self.n_audio_head, self.n_audio_state // self.n_audio_head)

    @property
    def text_heads(self) -> Heads:
        return Heads(self.n_text_head, self.n_text_state // self.n_text_head)


@dataclass(frozen=True)
class SpecialTokens:
    end: int
    start: int
    translate: int
    transcribe: int
    start_of_lm: int
    previous: int
    no_speech: int
    no_timestamps: int
    first_timestamp: int
    languages: dict[str, int]  # empty for an English-only model

    @classmethod
    def stock(cls, n_vocab: int) -> "SpecialTokens":
        if n_vocab not in (ENGLISH_ONLY_SIZE, MULTILINGUAL_SIZE, V3_SIZE):
            raise FormatError(
                f"its vocabulary of {n_vocab} tokens is not a stock one, and it has no tokenizer "
                "files that name the special tokens"
            )
        end = 50256 if n_vocab == ENGLISH_ONLY_SIZE else 50257
        translate = n_vocab - TIMESTAMP_COUNT - 6
        codes = dict(zip(LANGUAGES, range(end + 2, translate), strict=False))
        languages = {} if n_vocab == ENGLISH_ONLY_SIZE else codes
        a, b, c, d, e, f, g = range(translate, translate + 7)
        return cls(end, end + 1, a, b, c, d, e, f, g, languages)

    @property
    def timestamps(self) -> range:
        return range(self.first_timestamp, self.first_timestamp + TIMESTAMP_COUNT)


@dataclass(frozen=True)
class Description:
    dimensions: Dimensions
    special_tokens: SpecialTokens
    alignment_heads: list[list[int]]  # layer and head
    # A fine-tune's own defaults.
    language: str | None = None
    task: str = "transcribe"
    suppress_tokens: list[int] | None = None

    def __post_init__(self) -> None:
        size, special = self.dimensions.n_vocab, self.special_tokens
        named = [*astuple(special)[:-1], *special.languages.values(), *(self.suppress_tokens or ())]
        if not all(type(token) is int and 0 <= token < size for token in named):
            raise FormatError(f"its special tokens do not fit its vocabulary of {size}")
        if special.timestamps.stop > size:
            raise FormatError(f"its timestamp tokens do not fit its vocabulary of {size}")
        if not valid_heads(self.alignment_heads, self.dimensions):
            raise FormatError("its alignment heads are not among its decoder's heads")
        if self.task not in ("transcribe", "translate") or not (
            self.language is None or self.language in special.languages
        ):
            raise FormatError("its default language or task is unknown")


def valid_heads(heads: object, dims: Dimensions) -> bool:
    return isinstance(heads, list) and bool(heads) and all(
        isinstance(pair, list)
        and [type(index) for index in pair] == [int, int]
        and 0 <= pair[0] < dims.n_text_layer
        and 0 <= pair[1] < dims.n_text_head
        for pair in heads
    )  # fmt: skip


def _block_shapes(prefix: str, width: int, attentions: tuple[str, ...]) -> dict[str, Shape]:
    weights: dict[str, Shape] = {}
    for attention in attentions:
        weights[f"{attention}_ln"] = (width,)
        for part in ("query", "key", "value", "out"):
            weights[f"{attention}.{part}"] = (width, width)
    weights |= {"mlp_ln": (width,), "mlp.0": (4 * width, width), "mlp.2": (width, 4 * width)}
    return _with_biases({f"{prefix}.{name}": shape for name, shape in weights.items()})


def _with_biases(weights: dict[str, Shape]) -> dict[str, Shape]:
    biases = {f"{name}.bias": s[:1] for name, s in weights.items() if not name.endswith(".key")}
    return {f"{name}.weight": shape for name, shape in weights.items()} | biases


def tensor_shapes(dims: Dimensions) -> dict[str, Shape]:
    """Every tensor that a model needs, under OpenAI's names."""
    width = dims.n_audio_state
    shapes = _with_biases(
        {
            "encoder.conv1": (width, dims.n_mels, 3),
            "encoder.conv2": (width, width, 3),
            "encoder.ln_post": (width,),
            "decoder.ln": (width,),
        }
    )
    shapes["encoder.positional_embedding"] = (dims.n_audio_ctx, width)
    shapes["decoder.positional_embedding"] = (dims.n_text_ctx, width)
    shapes[TOKEN_EMBEDDING] = (dims.n_vocab, width)
    for layer in range(dims.n_audio_layer):
        shapes |= _block_shapes(f"encoder.blocks.{layer}", width, ("attn",))
    for layer in range(dims.n_text_layer):
        shapes |= _block_shapes(f"decoder.blocks.{layer}", width, ("attn", "cross_attn"))
    return shapes


def runs_once_per_window(name: str) -> bool:
    """Whether a tensor belongs to the encoder's half, which includes the cross K/V projections."""
    return name.startswith("encoder.") or ".cross_attn.key." in name or ".cross_attn.value." in name


def check_shapes(found: Mapping[str, Shape], expected: Mapping[str, Shape]) -> None:
    for name, shape in expected.items():
        if name not in found:
            raise FormatError(f"the tensor {name} is missing")
        if found[name] != shape:
            raise FormatError(f"the tensor {name} has shape {found[name]}, not {shape}")
