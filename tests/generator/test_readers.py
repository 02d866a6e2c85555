"""Checkpoints as people have them, with logits compared against transformers."""

import codecs
import json
import shutil

import peft
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file

from tests.oracles import (
    openai_tiny,
    random_model,
    save_pt,
    tiny_folder,
    transformers_logits,
    transformers_tiny,
)
from tests.support import TRAIN, TRAIN_WORDS, clip, words
from whisper_ane import ModelError
from whisper_ane.audio.mel import Mel
from whisper_ane.bundle.ggml import map_file, read_ggml, write_ggml
from whisper_ane.bundle.weights import Weights
from whisper_ane.common.control import Control
from whisper_ane.decoder.decoding import BatchDecoder, Decoder, Request
from whisper_ane.decoder.options import SearchOptions
from whisper_ane.encoder.network import AudioNetwork
from whisper_ane.generator.readers import read_checkpoint
from whisper_ane.generator.sources import Source
from whisper_ane.kernels import load_kernels

pytestmark = pytest.mark.slow

TOKENS = [50258, 50259, 50359, 440, 2446]


def read(path):
    return read_checkpoint(Source.parse(path), Control())


def hear(path):
    """The checkpoint's decoder and its window for the sample, by way of a ggml file."""
    checkpoint, file = read(path), path.with_suffix(".ggml")
    dims, filters = checkpoint.description.dimensions, checkpoint.mel_filters()
    write_ggml(file, dims, filters, checkpoint.vocabulary, checkpoint.items(), "f16")
    weights = Weights(read_ggml(map_file(file)), load_kernels("numpy"))
    window = AudioNetwork(weights).encode(Mel(filters, weights.kernels)(clip(TRAIN)), Control())
    return Decoder(weights, checkpoint.description), window


def assert_is(path, oracle, tolerance=2e-3):
    decoder, window = hear(path)
    found = decoder.network.logits(
        decoder.network.forward([TOKENS], decoder.network.new_cache([window], 5))
    )
    assert_allclose(found, transformers_logits(oracle, clip(TRAIN), TOKENS), atol=tolerance)
    return decoder, window


def edit(path, **changes):
    """`...` removes a key."""
    merged = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in merged.items() if value is not ...}))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def tiny_copy(folder):
    def copy(source, target):
        return (
            shutil.copyfile(source, target)
            if source.endswith("json")
            else folder.joinpath(target).symlink_to(source)
        )

    return shutil.copytree(tiny_folder(), folder, copy_function=copy)


@pytest.fixture(scope="module")
def stock():
    return read("tiny")


@pytest.mark.parametrize("length", [1024, None, ...])
def test_dimensions_come_from_the_tensors(tiny_copy, stock, length):
    edit(tiny_copy / "config.json", max_length=length, max_target_positions=length)
    assert read(tiny_copy).description.dimensions == stock.description.dimensions
    assert stock.description.dimensions.n_text_ctx == 448


def test_numbers_saved_as_text_or_with_a_point(tiny_copy, stock):
    edit(tiny_copy / "config.json", encoder_layers="4", decoder_attention_heads=6.0)
    assert read(tiny_copy).description.dimensions == stock.description.dimensions
    edit(tiny_copy / "config.json", encoder_attention_heads="n/a")
    with pytest.raises(ModelError, match="encoder_attention_heads in config"):
        read(tiny_copy)


@pytest.mark.parametrize("kept", ["tokenizer.json", "vocab.json", None])
def test_the_vocabulary_is_its_own_or_else_the_stock_one(tiny_copy, stock, kept):
    for name in {"tokenizer.json", "vocab.json", "added_tokens.json", "tokenizer_config.json"} - {
        kept
    }:
        (tiny_copy / name).unlink()
    expected = list(stock.vocabulary)
    if kept:
        (tiny_copy / kept).write_text(
            (tiny_copy / kept).read_text().replace('"Ġtrain":', '"Ġtrein":')
        )
        expected[expected.index(b" train")] = b" trein"
    found = read(tiny_copy)
    assert (found.vocabulary, found.description.special_tokens) == (
        expected,
        stock.description.special_tokens,
    )


def test_json_saved_on_windows(tiny_copy, stock):
    before = read(tiny_copy).description
    for path in tiny_copy.glob("*.json"):
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert (read(tiny_copy).description, read(tiny_copy).fingerprint()) == (
        before,
        stock.fingerprint(),
    )


@pytest.mark.parametrize("form", ["shards", "bin", "f16", "pt", "ggml"])
def test_other_forms_are_the_same_model(folder, stock, tiny_ggml, form):
    model = transformers_tiny()
    if form in ("shards", "f16"):
        model.to(torch.float16 if form == "f16" else torch.float32).save_pretrained(
            folder, max_shard_size="20MB"
        )
        assert len(list(folder.glob("*.safetensors"))) > 1
    elif form == "bin":
        model.config.save_pretrained(folder)
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    path = {
        "pt": lambda: save_pt(openai_tiny(), folder.with_suffix(".pt")),
        "ggml": lambda: tiny_ggml,
    }.get(form, lambda: folder)()
    assert read(path).fingerprint() == stock.fingerprint()


def test_bf16_gives_the_same_transcript(folder):
    model = transformers_tiny().bfloat16()
    model.save_pretrained(folder)
    decoder, window = assert_is(folder, model.float(), tolerance=0.02)
    assert (
        words(
            BatchDecoder(decoder, SearchOptions(), Control()).run([Request(window, "en")])[0].text
        )
        == TRAIN_WORDS
    )


@pytest.mark.parametrize(
    "shape",
    [
        {"vocab_size": 51864},
        {"vocab_size": 51866, "mels": 128},
        {"encoder_layers": 3, "decoder_layers": 2},
        {"tie_word_embeddings": False},
    ],
    ids=["english-only", "v3", "distil", "own proj_out"],
)
def test_families(folder, shape):
    model = random_model(**shape)
    model.save_pretrained(folder)
    special = assert_is(folder, model)[0].tokenizer.special
    assert len(special.languages) == {51864: 0, 51865: 99, 51866: 100}[model.config.vocab_size]
    assert ("yue" in special.languages) == (model.config.num_mel_bins == 128)


def test_added_tokens_are_text_and_special_ones_keep_their_meaning(folder, stock):
    tokenizer, model = (
        transformers.WhisperTokenizer.from_pretrained(tiny_folder()),
        random_model(vocab_size=51870),
    )
    tokenizer.add_tokens(["[laugh]", "[cough]", "[um]", "[uh]", "[sigh]"])
    tokenizer.save_pretrained(folder), model.save_pretrained(folder)
    ours = assert_is(folder, model)[0].tokenizer
    assert ours.special == stock.description.special_tokens
    assert ours.decode([tokenizer.convert_tokens_to_ids("[sigh]")]) == "[sigh]"


def test_special_tokens_are_found_by_name(folder, stock):
    random_model(vocab_size=51870).save_pretrained(folder)
    tokenizer = json.loads((tiny_folder() / "tokenizer.json").read_text())
    tokenizer["model"]["vocab"].pop("<|endoftext|>", None)
    tokenizer["model"]["vocab"] |= {f"new{n}": 50257 + n for n in range(5)}
    for token in tokenizer["added_tokens"]:
        token["id"] += 5
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    found, usual = read(folder).description.special_tokens, stock.description.special_tokens
    assert (found.end, found.languages["de"], found.first_timestamp) == (
        usual.end + 5,
        usual.languages["de"] + 5,
        usual.first_timestamp + 5,
    )


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"use_rslora": True, "rank_pattern": {"fc1": 2}, "alpha_pattern": {"fc1": 3}},
        {"use_dora": True},
        {"modules_to_save": ["fc2"]},
    ],
    ids=str,
)
def test_a_lora_adapter_equals_the_merged_model(folder, tmp_path, variant):
    random_model().save_pretrained(tmp_path / "base")
    config = peft.LoraConfig(
        r=4, lora_alpha=6, target_modules=["q_proj", "v_proj", "fc1"], **variant
    )
    model = peft.get_peft_model(
        transformers.WhisperForConditionalGeneration.from_pretrained(tmp_path / "base"), config
    )
    for tensor in (p for p in model.parameters() if p.requires_grad):
        tensor.data += 0.1 * torch.randn_like(tensor)
    model.save_pretrained(folder)
    assert_is(folder, model.merge_and_unload().eval(), tolerance=0.02)


def test_a_fine_tune_s_own_settings_are_honoured_when_valid(tiny_copy, stock, caplog):
    own = {"task": "translate", "suppress_tokens": [11, 13], "alignment_heads": [[1, 2]]}
    edit(tiny_copy / "generation_config.json", language="<|de|>", **own)
    decoder, window = hear(tiny_copy)
    decoding = BatchDecoder(decoder, SearchOptions(), Control())
    assert (
        decoding.detect_language(window),
        decoding.task,
        decoder.description.alignment_heads,
    ) == ("de", "translate", [[1, 2]])
    assert not {11, 13} & set(decoding.run([Request(window, "en")])[0].tokens)
    edit(
        tiny_copy / "generation_config.json",
        language="elvish",
        task="sing",
        suppress_tokens=[10**6],
        alignment_heads=[[31, 0]],
    )
    assert read(tiny_copy).description == stock.description
    assert caplog.text.count("does not fit") == 4


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": '{"model_type": "wav2vec2"}'}, "a wav2vec2 model, not Whisper"),
        ({"config.json": "{}", "model.bin": ""}, "CTranslate2"),
        ({"config.json": '{"n_audio_state": 384}', "weights.npz": ""}, "MLX"),
        ({"config.json": "{,"}, "not valid JSON"),
        ({}, "no model.safetensors"),
    ],
)
def test_other_folders_are_named(folder, files, message):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    with pytest.raises(ModelError, match=message):
        read(folder)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (None, "is missing"),
        (torch.zeros(64, 63), "has shape"),
        (torch.full((64, 64), torch.nan), "NaN"),
        (torch.full((64, 64), 1e6), "too large"),
    ],
)
def test_a_bad_tensor_is_named(folder, mini_source, tensor, message):
    path = shutil.copytree(mini_source, folder) / "model.safetensors"
    state = load_file(path) | {"model.decoder.layers.0.self_attn.q_proj.weight": tensor}
    save_file({name: value.clone() for name, value in state.items() if value is not None}, path)
    with pytest.raises(ModelError, match=f"decoder.blocks.0.attn.query.weight .*{message}"):
        read(folder).fingerprint()


@pytest.mark.parametrize(
    "spoil",
    [lambda data: data[:-9], lambda data: data + bytes(9), lambda data: b"\xff" * 8 + data[8:]],
)
def test_a_truncated_padded_or_overclaiming_file(folder, mini_source, spoil):
    path = shutil.copytree(mini_source, folder) / "model.safetensors"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ModelError, match="cut short, padded or not safetensors"):
        read(folder)


def test_code_in_a_checkpoint_never_runs(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"dims": Payload()}, tmp_path / "model.pt")
    with pytest.raises(ModelError, match="never run"):
        read(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()
