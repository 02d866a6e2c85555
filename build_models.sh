#!/usr/bin/env bash
# Usage: build_models.sh [NAME...]
# Installs into .venv and generates each model (default: base).
set -euo pipefail
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/scripts/environment.sh"
install generate
for name in "${@:-base}"; do
    whisper-ane generate "$name"
done
