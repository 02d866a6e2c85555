"""What `generate` costs, and what its self-check finds. Usage: generation.py [MODEL...]

With --unscaled, it builds each model without the scaling of its norms, which must fail.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from huggingface_hub import hf_hub_download
from speech_set import print_table

from whisper_ane import ModelError
from whisper_ane.bundle.stock import hub_id, stock_name
from whisper_ane.bundle.store import open_generated
from whisper_ane.common.control import Control
from whisper_ane.common.files import size_of


def generate(name: str) -> list[str]:
    """Seconds, and the peak over all of its processes together."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "whisper_ane", "generate", name], stdout=2)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(process.returncode)
    return [f"{time.perf_counter() - began:.0f}", f"{peak / 1e9:.1f}"]


def findings(name: str) -> list[str]:
    bundle = open_generated(name)
    divergences = bundle.manifest.divergences
    found = [divergences.get(key) for key in ("cpu", "core_ml", "core_ml_short")]
    merged = (divergences[f"core_ml_{each.frames}"] for each in bundle.manifest.merged_encoders)
    found.append(max(merged, default=None))
    return [*(f"{kl:.4f}" if kl else "none" for kl in found), f"{size_of(bundle.path) / 1e6:.0f}"]


def without_scaling(name: str) -> str:
    from whisper_ane.generator import reference
    from whisper_ane.generator.build import build
    from whisper_ane.generator.sources import Source

    reference.norm_scale = lambda largest, spread: 1.0
    options = {"decoder_weights": "q8_0", "encoder_weights": "f16"}
    options |= {"cpu_encoder": True, "short_windows": False, "merge_frames": False}
    with tempfile.TemporaryDirectory() as folder:
        try:
            build(Path(folder), Control(), Source.parse(name).to_record(), options, True)
        except ModelError as error:
            return str(error)
    return "It passed, which it should not."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["tiny", "base", "base.en", "small", "turbo"])
    parser.add_argument("--unscaled", action="store_true")
    given = parser.parse_args()
    if given.unscaled:
        print_table(["Model", "Self-check"], [[m, without_scaling(m)] for m in given.models])
        return
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WHISPER_ANE_HOME"] = folder
        for name in given.models:
            hf_hub_download(hub_id(stock_name(name) or name), "model.safetensors")
            rows.append([name, *generate(name), *findings(name)])
    header = ["Model", "Seconds", "Peak, GB", "KL, CPU", "KL, Core ML", "KL, short"]
    header += ["KL, merged", "Bundle, MB"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
