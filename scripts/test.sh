#!/usr/bin/env bash
# Usage: test.sh [--quick] [PYTEST ARGUMENTS]
# Installs into .venv and runs the tests. --quick leaves out those that are marked slow.
set -euo pipefail
# shellcheck source=scripts/environment.sh
. "$(dirname "$0")/environment.sh"
install test
cd "$checkout"
if [ "${1:-}" = --quick ]; then
    shift
    set -- -m "not slow" "$@"
fi
# The tests start hundreds of Pythons, which must not each compile torch or coremltools again.
unset PYTHONDONTWRITEBYTECODE
exec python -m pytest --numprocesses 2 --dist worksteal "$@"
