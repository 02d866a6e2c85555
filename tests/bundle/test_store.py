import io
import shutil

import pytest
import whisper

import whisper_ane
from tests.oracles import random_model
from tests.support import TRAIN, clip
from whisper_ane import ModelError, load_model
from whisper_ane.bundle.languages import LANGUAGES, language_code
from whisper_ane.bundle.stock import STOCK_MODELS
from whisper_ane.cli import main
from whisper_ane.common.files import size_of


def tokens(model):
    with model:
        return model.decode(model.encode(clip(TRAIN)), language="en", sample_len=5).tokens


def test_stock_facts_match_openai_whisper():
    assert list(LANGUAGES.items()) == list(whisper.tokenizer.LANGUAGES.items())
    assert all(
        language_code(name.upper()) == code
        for name, code in whisper.tokenizer.TO_LANGUAGE_CODE.items()
    )
    for name, stock in STOCK_MODELS.items():
        _, width, layers = stock.shape
        shell = type(
            "Shell",
            (),
            {
                "dims": whisper.ModelDimensions(*[0] * 8, width // 64, layers),
                "register_buffer": lambda self, _, mask, **__: setattr(self, "mask", mask),
            },
        )()
        whisper.Whisper.set_alignment_heads(shell, whisper._ALIGNMENT_HEADS[name])
        assert stock.alignment_heads == " ".join(
            f"{a}.{b}" for a, b in shell.mask.indices().T.tolist()
        )


def test_base_without_its_cpu_encoder_fits_120_mb(base_path):
    assert size_of(base_path) - size_of(base_path / "encoder.ggml") <= 120e6


def test_a_zip_loads_from_a_path_bytes_or_a_file(mini_path, home, tmp_path):
    (path,) = whisper_ane.export(mini_path, tmp_path / "mini.zip")
    finder = shutil.make_archive(tmp_path / "finder", "zip", mini_path.parent, mini_path.name)
    expected = tokens(load_model(mini_path, "cpu"))
    for source in (path, path.read_bytes(), io.BytesIO(path.read_bytes()), finder):
        assert tokens(load_model(source, "cpu")) == expected
    with pytest.raises(ModelError, match="not a whole zip"):
        load_model(path.read_bytes()[:-100])


def test_an_export_never_destroys_another_file(mini_path, home, tmp_path):
    target = tmp_path / "app/model.zip"
    target.parent.mkdir()
    target.write_bytes(b"the user's own")
    for _ in range(2):  # the second replaces only our own
        whisper_ane.export(mini_path, target)
    (kept,) = set(target.parent.iterdir()) - {target}
    assert kept.read_bytes() == b"the user's own"
    target.write_bytes(b"changed")
    assert main(["export", str(mini_path), "-o", str(target), "--overwrite"]) == 0
    assert set(target.parent.iterdir()) == {target, kept} and tokens(load_model(target, "cpu"))


@pytest.fixture(scope="module")
def other_path(once):
    source = once("other", lambda path: random_model(seed=1).save_pretrained(path))
    options = {"skip_speech_check": True, "cpu_encoder": False, "short_windows": False}
    return whisper_ane.generate(source, **options)


def test_a_decoder_from_another_checkpoint_is_refused(other_path, mini_copy):
    shutil.copy(other_path / "decoder.ggml", mini_copy)
    with pytest.raises(ModelError, match="another checkpoint"):
        load_model("mini", "cpu")


def test_a_package_from_another_checkpoint_is_refused(other_path, mini_copy):
    shutil.copytree(
        other_path / "encoder-0.mlpackage", mini_copy / "encoder-0.mlpackage", dirs_exist_ok=True
    )
    with pytest.raises(ModelError, match="another checkpoint"):
        load_model("mini", "simulator", compute_units="cpu")


def test_a_bundle_without_a_cpu_encoder_says_so(other_path):
    assert not (other_path / "encoder.ggml").exists()
    with pytest.raises(ModelError, match="--no-cpu-encoder"):
        load_model(other_path, "cpu")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("encoder-0.mlpackage", "only an encoder. Pass the bundle"),
        ("x.mlmodelc", "only an encoder. Pass the bundle"),
        ("decoder.ggml", "half of a bundle"),
        ("manifest.json", "not a bundle"),
        ("nothing", "There is no model"),
    ],
)
def test_wrong_paths_say_what_to_pass(mini_copy, name, message):
    (mini_copy / "x.mlmodelc").mkdir()
    with pytest.raises(ModelError, match=message):
        load_model(mini_copy / name, "cpu")


def test_a_replacement_that_was_killed_between_its_renames_is_undone(mini_copy):
    mini_copy.rename(mini_copy.with_name(".mini.previous"))
    assert tokens(load_model("mini", "cpu"))
