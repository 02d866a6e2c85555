import functools
import importlib.util
import resource
import shutil
import signal
import sys

import pytest
import torch
from numpy.testing import assert_allclose

import whisper_ane
from tests.oracles import openai_tiny, random_model, save_pt, transformers_logits
from tests.support import (
    COMMAND,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    cli,
    clip,
    python,
    run,
    start,
    tool,
    words,
)
from whisper_ane import CoreMLError, ModelError, OptionError, load_model
from whisper_ane.bundle import store
from whisper_ane.common.files import digest_of, files_under, size_of, stamp_of
from whisper_ane.generator.stages import MERGED_COUNTS

pytestmark = pytest.mark.slow


def contents(folder):
    return {path: digest_of(path) for path in files_under(folder) if path.suffix != ".lock"}


def test_a_second_generate_does_nothing_and_imports_no_torch(tiny_path):
    before = stamp_of(tiny_path)
    source = """import sys, whisper_ane
print(whisper_ane.generate("tiny", decoder_weights="f16", short_windows=False, merge_frames=False))
print("torch" in sys.modules)"""
    assert python(source).stdout == f"{tiny_path}\nFalse\n"
    assert stamp_of(tiny_path) == before


def test_a_changed_graph_option_or_source_means_work(mini_copy, mini_source, monkeypatch):
    monkeypatch.setitem(sys.modules, "whisper", None)  # so work stops at once, asking for it
    generate = functools.partial(whisper_ane.generate, short_windows=False, merge_frames=False)
    assert generate(mini_source) == mini_copy
    with pytest.raises(ModelError, match=r"pip install '\.\[generate\]'"):
        generate(mini_source, encoder_weights="int8")
    with pytest.raises(OptionError, match="another name"):
        generate(shutil.copytree(mini_source, mini_copy.parent.parent / "mini"))
    monkeypatch.setattr("whisper_ane.generator.generating.GRAPH_VERSION", 99)
    with pytest.raises(ModelError, match=r"\[generate\] extra"):
        generate(mini_source)


def test_ds_store_in_the_source_folder_means_no_work(mini_source, home, tmp_path):
    source = shutil.copytree(mini_source, tmp_path / "source")
    options = {"cpu_only": True, "skip_speech_check": True}
    before = stamp_of(whisper_ane.generate(source, **options))
    (source / ".DS_Store").write_bytes(b"Finder was here")
    assert stamp_of(whisper_ane.generate(source, **options)) == before


def test_a_later_generate_completes_a_cpu_bundle_under_a_model_that_is_open(mini_source, home):
    path = whisper_ane.generate(mini_source, cpu_only=True, skip_speech_check=True)
    decoder, options = (path / "decoder.ggml").stat().st_ino, {"temperature": 0, "sample_len": 4}
    with load_model(path, "cpu") as model:
        assert not list(path.glob("*.mlpackage"))
        whisper_ane.generate(mini_source, short_windows=False, skip_speech_check=True)
        assert model.transcribe(TRAIN, **options) == load_model(path).transcribe(TRAIN, **options)
    assert list(path.glob("*.mlpackage")) and (path / "decoder.ggml").stat().st_ino == decoder


def test_base_en_passes_its_self_check_and_its_packages_share_their_weights(base_en_path):
    divergences = store.open_folder(base_en_path).manifest.divergences
    assert divergences.keys() == {"cpu", "core_ml", "core_ml_short"} | {
        f"core_ml_{count}" for count in MERGED_COUNTS
    }
    assert max(divergences.values()) < 0.005
    weights = [path.stat().st_ino for path in base_en_path.rglob("weight.bin")]
    assert (len(weights), len(set(weights))) == (3 + 3 + 2 + 2, 3)
    assert size_of(base_en_path) < 1.15 * 143e6  # that was its size without merged frames


def test_tiny_from_the_hub_a_pt_and_a_ggml_file(tiny_path, tiny, home, tmp_path):
    seen = []
    from_pt = whisper_ane.generate(
        save_pt(openai_tiny(), tmp_path / "my tiny.pt"), cpu_only=True, on_progress=seen.append
    )
    texts = {
        model.transcribe(TRAIN).text
        for model in (load_model(tiny_path, "cpu"), load_model(from_pt.name, "cpu"), tiny)
    }
    assert [words(text) for text in texts] == [TRAIN_WORDS]
    assert [progress.done for progress in seen] == list(range(seen[-1].total + 1))


@pytest.mark.parametrize(
    ("shape", "weights", "tolerance"),
    [
        (
            {"vocab_size": 51866, "mels": 128, "encoder_layers": 7, "tie_word_embeddings": False},
            "f16",
            0.02,
        ),
        ({"vocab_size": 51864}, "int8", 0.1),
        pytest.param({"decoder_layers": 7}, "6bit", 0.4, marks=pytest.mark.lengthy),
    ],
    ids=["turbo-like in stages", "english-only int8", "deep decoder 6bit"],
)
def test_other_shapes_through_the_simulator(home, tmp_path, shape, weights, tolerance):
    oracle, tokens = random_model(**shape), [50257, 440, 2446]
    oracle.save_pretrained(tmp_path / "other")
    options = {"decoder_weights": "f16", "encoder_weights": weights, "skip_speech_check": True}
    options |= {"short_windows": weights == "f16", "merge_frames": False}
    path = whisper_ane.generate(tmp_path / "other", **options)
    stages = 3 if 7 in shape.values() else 2
    assert len(list(path.glob("[ec]*.mlpackage"))) == stages
    assert len(list(path.glob("short-*"))) == (stages if weights == "f16" else 0)
    with load_model(path, "simulator", kernels="numpy", compute_units="cpu") as model:
        network = model.engine.decoder.network
        states = network.forward([tokens], network.new_cache([model.encode(clip(TRAIN))], 3))
        assert_allclose(
            network.logits(states), transformers_logits(oracle, clip(TRAIN), tokens), atol=tolerance
        )
        assert (
            model.transcribe(TRAIN, temperature=0, sample_len=3, word_timestamps=True).duration > 4
        )


def test_a_model_that_hears_no_speech_leaves_the_previous_bundle(mini_copy, mini_source, home):
    before = contents(home / "models")
    assert "--skip-speech-check" in cli("generate", mini_source, "--force", status=1).stderr
    assert contents(home / "models") == before


def test_a_full_disk_leaves_the_previous_bundle(mini_copy, mini_source, home):
    before = contents(home)
    done = cli(
        "generate",
        mini_source,
        "--force",
        "--skip-speech-check",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21)),
    )
    assert done.stderr.count("error:") == 1 and "Free some" in done.stderr
    assert contents(home) == before


def test_ctrl_c_leaves_the_previous_bundle(mini_copy, mini_source, home):
    before = contents(home)
    process = start(
        *COMMAND, "generate", mini_source, "--force", "--skip-speech-check", "--no-short-windows"
    )
    assert any(
        "checking encoder-0" in line or "compiling encoder-0" in line for line in process.stderr
    )
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("error: Interrupted.\n")
    assert contents(home / "models") == before


def test_coremltools_without_native_modules_is_noticed_before_any_download(
    home, tmp_path, monkeypatch
):
    spec, find = (
        importlib.util.spec_from_file_location("coremltools", tmp_path / "__init__.py"),
        importlib.util.find_spec,
    )
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: spec if name == "coremltools" else find(name)
    )
    with pytest.raises(CoreMLError, match="without its native modules"):
        whisper_ane.generate("medium")
    assert not home.exists()


@pytest.fixture
def hub(mock_hub, mini_source):
    """It has one private model. Gives the requests that it got."""
    mock_hub.files = {f"/me/private/resolve/v2/{p.name}": p for p in mini_source.iterdir()}
    return mock_hub.requests


def test_a_hub_id_with_a_revision_and_a_token_then_no_more_requests(hub, home):
    seen = []
    whisper_ane.generate(
        "me/private", revision="v2", cpu_only=True, skip_speech_check=True, on_progress=seen.append
    )
    assert any(p.stage == "download" and p.done == p.total > 1e6 for p in seen)
    hub.clear()
    cli("generate", "me/private", "--revision", "v2", "--cpu-only")
    cli("run", TRAIN, "--model", "me/private", "--temperature", "1")
    assert not hub


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("me/gated", "Accept its terms"),
        ("me/unknown", "Check the spelling"),
        ("me/private", "no revision"),
    ],
)
def test_hub_refusals(hub, home, name, message):
    with pytest.raises(ModelError, match=message):
        whisper_ane.generate(name)
    assert not contents(home)


def test_whisper_cli_transcribes_with_our_export(tiny_ggml):
    done = run(
        tool("whisper-cli"),
        "-m",
        tiny_ggml,
        "-f",
        TRAIN,
        "-nt",
        "-bs",
        "1",
        "-t",
        "1",
        "-ng",
        "-ac",
        "750",
    )
    assert words(done.stdout) == TRAIN_WORDS


def test_the_exported_encoder_has_whisper_cpp_s_signature(whisper_cpp_folder):
    from coremltools.models.utils import load_spec
    from coremltools.proto.FeatureTypes_pb2 import ArrayFeatureType

    described = load_spec(str(whisper_cpp_folder / "ggml-tiny-cpu-encoder.mlpackage")).description
    found = [
        (f.name, list(f.type.multiArrayType.shape), f.type.multiArrayType.dataType)
        for f in (*described.input, *described.output)
    ]
    assert found == [
        ("logmel_data", [1, 80, 3000], ArrayFeatureType.FLOAT32),
        ("output", [1, 1500, 384], ArrayFeatureType.FLOAT32),
    ]


@pytest.mark.parametrize("kind", ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"])
def test_we_transcribe_with_whisper_quantize_s_files(tiny_ggml, tmp_path, kind):
    run(tool("whisper-quantize"), tiny_ggml, tmp_path / "ggml.bin", kind)
    assert words(load_model(tmp_path / "ggml.bin", "cpu").transcribe(WEATHER).text) == WEATHER_WORDS


def test_nan_in_a_ggml_file_is_refused(tiny_ggml, tmp_path):
    (tmp_path / "ggml.bin").write_bytes(
        tiny_ggml.read_bytes()[:-4] + torch.tensor([torch.nan]).numpy().tobytes()
    )
    with pytest.raises(ModelError, match="NaN"):
        load_model(tmp_path / "ggml.bin", "cpu")


def test_an_option_that_a_child_process_names_can_still_be_spelled(mini_source, home):
    with pytest.raises(ModelError, match="pass skip_speech_check=True") as caught:
        whisper_ane.generate(mini_source, cpu_only=True)
    assert caught.value.spelled(lambda keyword: f"<{keyword.name}>").endswith(
        "<skip_speech_check>."
    )
