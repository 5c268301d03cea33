#!/usr/bin/env bash
# Installs what is missing, builds everything, and runs the tests. Arguments go to pytest.
# NPUC_VENV names the Python environment (default .venv), and NPUC_JOBS the number of parallel jobs.
set -euo pipefail
source "$(dirname "$0")/common.sh"

configure_python
build
ctest --test-dir build --output-on-failure --no-tests=error -j "${NPUC_JOBS:-$(nproc)}"
make_venv "$venv" tests/decoder/requirements.txt
"$venv/bin/pytest" "$@"
