#!/usr/bin/env bash
# Installs into .venv, generates `base` and transcribes a reading from Sense and Sensibility.
set -euo pipefail
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/environment.sh"
install generate,speakers
whisper-ane generate base >/dev/null
whisper-ane run --model base "$checkout/examples/austen.opus"
