"""The smallest app worth freezing. Usage: frozen_app AUDIO [ENCODER]

It expects a bundle named `model` beside it: see docs/mac-apps.md.
"""

import sys
from pathlib import Path

import whisper_ane

whisper_ane.freeze_support()  # in a worker process, this call never returns

with whisper_ane.load_model(Path(__file__).parent / "model", *sys.argv[2:]) as model:
    print(model.transcribe(sys.argv[1]).text.strip())
