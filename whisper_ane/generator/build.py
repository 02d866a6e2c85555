"""Builds and checks a bundle: first what the CPU runs, then the Core ML packages.

The first part needs no torch.
"""

from pathlib import Path
from typing import Any

from whisper_ane.bundle.description import runs_once_per_window
from whisper_ane.bundle.ggml import write_ggml
from whisper_ane.bundle.manifest import DECODER_FILE, ENCODER_FILE, NO_PACKAGES
from whisper_ane.bundle.store import open_folder
from whisper_ane.common.control import Control
from whisper_ane.common.errors import reading
from whisper_ane.encoder import shortcuts
from whisper_ane.generator.check import CpuModel, check_speech
from whisper_ane.generator.readers import read_checkpoint
from whisper_ane.generator.sources import Source
from whisper_ane.generator.writer import BundleWriter


def build(
    folder: Path,
    control: Control,
    source: dict[str, Any],
    options: dict[str, Any],
    speech_check: bool,
    reusable: str | None = None,
) -> None:
    """Leaves a checked bundle in `folder`/bundle.

    `reusable` is an earlier bundle, whose ggml files serve if the weights are still the same.
    """
    control.report("generate", 0, None, "reading the checkpoint")
    with reading(source["location"]):
        checkpoint = read_checkpoint(Source(source["location"], source["revision"]), control)
        writer = BundleWriter(folder / "bundle", checkpoint, source, options, control)
    is_reusable = (
        reusable and open_folder(Path(reusable)).manifest.fingerprint == writer.fingerprint
    )
    has_packages = options["encoder_weights"] != NO_PACKAGES
    if not has_packages:  # else the check of the shortcuts decides how many steps there are
        writer.total_steps = 2 if is_reusable else 5

    if reusable and is_reusable:
        for name in (DECODER_FILE, ENCODER_FILE):
            writer.share(Path(reusable, name), name)
            writer.record(name)
    else:
        _write_ggml_files(writer)
        writer.report("checking that the model hears speech")
        if speech_check:
            check_speech(writer.save())
    writer.report("checking short windows and merged frames")
    found, kernels = _check_shortcuts(writer)
    if has_packages:
        from whisper_ane.generator.packages import PackageBuilder

        PackageBuilder(writer, folder, found).run()
    if options["cpu_encoder"]:  # so that the first run need not wait for that check
        shortcuts.save(shortcuts.folder_for(writer.save().identity, kernels), found)
    else:
        writer.discard(ENCODER_FILE)
        writer.save()
    writer.report("done")


def _check_shortcuts(writer: BundleWriter) -> tuple[shortcuts.Shortcuts, str]:
    """Also returns the name of the kernels that it is for."""
    bundle = writer.save()
    cpu = CpuModel(bundle)
    known = shortcuts.load(shortcuts.folder_for(bundle.identity, cpu.kernels.name))
    return known or cpu.encoder.check(writer.control), cpu.kernels.name


def _write_ggml_files(writer: BundleWriter) -> None:
    checkpoint = writer.checkpoint
    encoder_names = [name for name in checkpoint.tensors if runs_once_per_window(name)]
    decoder_names = [name for name in checkpoint.tensors if not runs_once_per_window(name)]
    # The container needs some vocabulary, but only the decoder's is read.
    halves = (
        (DECODER_FILE, decoder_names, checkpoint.vocabulary),
        (ENCODER_FILE, encoder_names, checkpoint.vocabulary[:256]),
    )
    for file, names, vocabulary in halves:
        writer.report(f"writing {file}")
        write_ggml(
            writer.folder / file,
            checkpoint.description.dimensions,
            writer.mel_filters,
            vocabulary,
            ((name, checkpoint[name]) for name in names),
            writer.options["decoder_weights"],
            writer.fingerprint,
        )
        writer.record(file)
