"""Time and peak memory of `generate`, for stock models and for random weights in turbo's shape."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil
from huggingface_hub import hf_hub_download
from speech_set import print_table

TURBO = """
import sys, transformers
sizes = dict(d_model=1280, num_mel_bins=128, vocab_size=51866, encoder_layers=32, decoder_layers=4)
for half in ("encoder", "decoder"):
    sizes |= {f"{half}_attention_heads": 20, f"{half}_ffn_dim": 5120}
config = transformers.WhisperConfig(**sizes)
transformers.WhisperForConditionalGeneration(config).half().save_pretrained(sys.argv[1])
"""


def generate(*arguments: str) -> list[str]:
    """Seconds, and the peak over all of its processes together."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "whisper_ane", "generate", *arguments], stdout=2)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(process.returncode)
    return [f"{time.perf_counter() - began:.1f}", f"{peak / 1e9:.2f}"]


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WHISPER_ANE_HOME"] = folder
        for name in ("tiny", "base", "small"):
            hf_hub_download(f"openai/whisper-{name}", "model.safetensors")
            rows.append([name, *generate(name)])
        rows.append(["base again", *generate("base")])
        subprocess.run([sys.executable, "-c", TURBO, f"{folder}/random"], check=True)
        rows.append(["turbo's shape", *generate(f"{folder}/random", "--skip-speech-check")])
    print_table(["generate", "Seconds", "Peak, GB"], rows)


if __name__ == "__main__":
    main()
