"""The packages for merged frames and for short windows, and a model's life without them."""

import bisect
import json
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

import whisper_ane
from tests.encoder.helpers import ANE, GPU, mark_prepared, same, simulated, stages_of, warnings
from tests.oracles import random_model
from tests.support import TRAIN, WEATHER, join, until
from whisper_ane.bundle import store
from whisper_ane.common.control import Control
from whisper_ane.common.files import replacing, size_of, stamp_of
from whisper_ane.decoder.sample_text import SampleText, divergence
from whisper_ane.diagnosis import diagnose
from whisper_ane.encoder import shortcuts
from whisper_ane.encoder.coreml.program import Program
from whisper_ane.encoder.network import AudioNetwork, Merging, packer
from whisper_ane.encoder.short import ExtraFrames
from whisper_ane.generator import packages
from whisper_ane.generator.build import build
from whisper_ane.generator.check import CheckFailed
from whisper_ane.generator.sources import Source
from whisper_ane.generator.stages import MERGED_COUNTS, ShortShape

pytestmark = pytest.mark.slow

FEW, MANY = MERGED_COUNTS
EXTRA = ExtraFrames(50, (1499,))
SHORT_MEL = ShortShape.of(EXTRA).mel_frames
AUDIO = join(TRAIN, 1, WEATHER)


def generate(source, folder, merging):
    """Random weights prove nothing to the check of the shortcuts, so its result is given."""
    found = shortcuts.Shortcuts(SimpleNamespace(extra=EXTRA), merging, 0.0)
    options = {"decoder_weights": "f16", "encoder_weights": "f16", "cpu_encoder": True}
    options |= {"short_windows": True, "merge_frames": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortcuts, "load", lambda folder: found)
        patch.setattr(shortcuts, "save", lambda folder, found: None)
        patch.setattr("whisper_ane.common.machine.is_apple_silicon", lambda: False)
        folder.mkdir()
        build(folder, Control(), Source.parse(source).to_record(), options, speech_check=False)
    return folder / "bundle"


@pytest.fixture(scope="session")
def source(once):
    return once("two-layers", lambda path: random_model(encoder_layers=2).save_pretrained(path))


@pytest.fixture(scope="session")
def path(once, source):
    def make(path):
        with replacing(path) as draft:
            generate(source, draft, Merging(1, 10.0))

    return once("merged", make) / "bundle"


def encode(model, short=False, merge=True):
    mel = model.engine.mel(AUDIO[:32_000] if short else AUDIO)
    return model.engine.encoder.submit(mel, Control(), 100 if short else None, merge)()


def lengths_run(faults):
    return [event["length"] for event in faults.events("predict")]


@pytest.mark.parametrize(
    ("left", "count"), [(FEW - 200, FEW), (FEW + 80, FEW), (MANY, MANY), (1400, 1500)]
)
def test_a_window_takes_the_smallest_count_that_holds_it_and_reads_as_on_the_cpu(
    faults, path, tmp_path, left, count
):
    copy = shutil.copytree(path, tmp_path / "copy")
    with whisper_ane.load_model(copy, "cpu", threads=1) as model:
        mel, decoder = model.engine.mel(AUDIO), model.engine.decoder
    kernels, text = decoder.network.kernels, SampleText(decoder.tokenizer, 448)
    network = AudioNetwork(store.open_bundle(copy).encoder_weights(kernels))
    x = network.stem(mel) + network.positional_embedding
    network.run_blocks(x, range(1), packer(kernels, network.dims.audio_heads), Control())

    def cost_that_leaves(frames):
        costs = np.geomspace(1e-4, 10, 100_000)
        return costs[
            bisect.bisect(costs, -frames, key=lambda c: -len(kernels.merge_frames(x, c)[1]))
        ]

    fields = json.loads((copy / "manifest.json").read_text())
    for encoder in fields["merged_encoders"]:
        encoder["cost"] = cost_that_leaves(left)
    (copy / "manifest.json").write_text(json.dumps(fields))

    with simulated(copy, "cpu") as model:
        found = encode(model)
    assert lengths_run(faults) == [3000, count, count]
    merging = Merging(1, cost_that_leaves(min(left, count))) if count < 1500 else None
    expected = network.encode(mel, Control(), merging)
    if merging:
        assert found.sizes.sum() == 1500 and abs(len(found.sizes) - len(expected.sizes)) <= 5
    else:
        assert found.is_exact
    assert divergence(*(text.logprobs(decoder.network, w) for w in (expected, found))) < 1e-4


@pytest.mark.parametrize("short_first", [True, False])
def test_with_little_memory_only_the_first_kind_of_package_is_loaded(
    faults, path, monkeypatch, short_first
):
    monkeypatch.setattr("whisper_ane.common.machine.memory_bytes", lambda: 1)
    with simulated(path, "cpu") as model:
        first, second = encode(model, short_first), encode(model, not short_first)
    if short_first:
        assert first.is_short and second.is_exact
    else:
        assert lengths_run(faults) == [3000, FEW, FEW] * 2
        assert len(faults.events("load")) == 3 + 2


def test_the_packages_cost_what_the_paper_s_layers_do(path):
    def block(frames):
        return 12 * 64 * 64 * frames + 2 * frames * frames * 64

    def counted(name):
        return Program(path / f"{name}.mlpackage").multiply_adds()

    assert counted("encoder-0") == 3000 * 80 * 3 * 64 + 1500 * 64 * 3 * 64 + block(1500)
    assert counted(f"merged-{FEW}-encoder-1") == block(FEW)
    assert counted(f"merged-{FEW}-cross-kv-0") == 2 * 64 * 64 * FEW


def test_generate_leaves_out_only_the_packages_that_fail(
    faults, source, tmp_path, monkeypatch, caplog
):
    def lint(package):
        if package.name.startswith(f"merged-{FEW}"):
            raise CheckFailed("it has a cumsum")

    monkeypatch.setattr(packages, "require_lint", lint)
    faults.plan(uncompilable=["short-cross"])
    bundle = store.open_folder(generate(source, tmp_path / "work", Merging(1, 10.0)))
    assert [each.frames for each in bundle.manifest.optional_encoders] == [MANY]
    assert {p.name for p in bundle.path.glob("*.mlpackage")} == set(bundle.manifest.all_packages)
    assert len(bundle.manifest.packages) == 3 and not bundle.damaged_files()
    failed_lint, failed_compile = warnings(caplog)
    assert "cumsum" in failed_lint and "does not compile" in failed_compile
    assert {event["units"] for event in faults.events("predict")} == {ANE}


def test_units_with_wrong_numbers_are_passed_over_in_the_check_and_in_use(
    faults, mini_source, tmp_path, caplog
):
    faults.plan(wrong_numbers=[ANE], refuse_lengths=[SHORT_MEL])
    path = generate(mini_source, tmp_path / "work", None)
    on_ane, short = warnings(caplog)
    assert "passed on the gpu" in on_ane and "short-* are left out" in short
    with simulated(path, "ane+gpu") as model:
        assert encode(model, short=True).compute_units == "gpu"
    assert "wrong numbers on the ane" in warnings(caplog)[-1]
    assert "wrong numbers" in diagnose(str(path))["problems"][0]


def test_a_package_that_this_mac_cannot_compile_costs_only_itself(faults, path):
    faults.plan(uncompilable=["short-encoder-0"])
    with simulated(path, "ane") as model:
        until(lambda: "compiled and prepared" in str(diagnose(str(path))))
        window = encode(model, short=True)
    assert (window.compute_units, window.is_short, window.is_exact) == ("ane", False, False)
    report = diagnose(str(path))
    assert not report["problems"] and any("does not compile" in note for note in report["notes"])


@pytest.mark.parametrize(
    ("fault", "lengths"),
    [
        ({"refuse_lengths": [FEW]}, [3000, MANY, MANY]),
        ({"broken_inputs": ["log_sizes"]}, [3000, 3000, 1500, 1500]),
    ],
)
def test_merged_packages_that_fail_in_use_leave_the_ane_the_others(
    faults, path, caplog, fault, lengths
):
    mark_prepared(faults, path)
    faults.plan(**fault)
    with simulated(path, "ane") as model:
        assert encode(model).compute_units == "ane"
    (warning,) = warnings(caplog)
    assert f"merged to {FEW} frames" in warning and lengths_run(faults) == lengths


def test_a_damaged_optional_package_is_left_out(home, path, tmp_path, caplog):
    copy = shutil.copytree(path, tmp_path / "copy")
    next((copy / "short-encoder-1.mlpackage").rglob("*.mlmodel")).unlink()
    assert len(stages_of(copy)) == 3 + 2 * 2
    assert "short windows of up to" in warnings(caplog)[0]


def test_an_export_holds_shared_weights_once_and_so_does_the_cache(faults, path, home, tmp_path):
    def distinct(pattern):
        return len(
            {file.stat().st_ino for file in home.glob(f"compiled/*/{pattern}/**/weight.bin")}
        )

    (zipped,) = whisper_ane.export(path, tmp_path / "app.zip")
    assert zipped.stat().st_size < size_of(path) + 20_000
    with zipfile.ZipFile(zipped) as archive:
        assert sum(name.endswith("weight.bin") for name in archive.namelist()) == 3
        archive.extractall(tmp_path / "unzipped")
    assert not store.open_generated(tmp_path / "unzipped").damaged_files()
    windows, unpacked = [], []
    for source in (zipped.read_bytes(), tmp_path / "unzipped"):
        with simulated(source, "gpu") as model:
            windows.append([encode(model), encode(model, short=True)])
        unpacked.append({p: stamp_of(p) for p in home.glob("compiled/*/*.mlpackage")})
    assert unpacked[0] == unpacked[1]
    assert all(map(same, *windows)) and windows[0][1].is_short and not windows[0][0].is_exact
    assert distinct("*.mlpackage") == distinct("simulator") == 3
    assert {event["units"] for event in faults.events("predict")} == {GPU}
