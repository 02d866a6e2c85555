#!/usr/bin/env bash
# Usage: test.sh [--quick | --all] [PYTEST ARGUMENTS]
# Installs into .venv and runs the tests, but for those that are marked lengthy.
set -euo pipefail
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/environment.sh"
install test
cd "$checkout"
case "${1:-}" in
    --quick) chosen="not slow and not lengthy" && shift ;;
    --all) chosen="" && shift ;;
    *) chosen="not lengthy" ;;
esac
# The tests start hundreds of Pythons, which must not each compile torch or coremltools again.
unset PYTHONDONTWRITEBYTECODE
exec python -m pytest --numprocesses 2 --dist worksteal -m "$chosen" "$@"
