#!/usr/bin/env bash
# Installs into .venv and runs the tests. Arguments go to pytest.
set -euo pipefail
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/environment.sh"
install test
cd "$checkout"
exec python -m pytest --numprocesses 2 --dist loadfile "$@"
