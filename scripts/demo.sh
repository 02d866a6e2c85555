#!/usr/bin/env bash
# Installs into .venv, generates `base` and transcribes the bundled sample (a synthetic voice).
set -euo pipefail
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/environment.sh"
install generate
whisper-ane generate base >/dev/null
whisper-ane run --model base "$checkout/whisper_ane/assets/sample.wav"
