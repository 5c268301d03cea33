#!/usr/bin/env bash
# usage: scripts/test_extras.sh torch [PYTEST ARGUMENT...]
# Runs the tests and the docs' examples that need the Python package's torch extra, with ExecuTorch.
# Installs it into NPUC_EXTRA_VENV (default build/torch-venv).
set -euo pipefail
source "$(dirname "$0")/common.sh"

[[ ${1:-} == torch ]] || { echo "usage: $0 torch [PYTEST ARGUMENT...]" >&2 && exit 2; }
extra_venv=${NPUC_EXTRA_VENV:-$PWD/build/torch-venv}
shift

configure_python
build _native npuc-runtime npuc-compiler
make_venv "$extra_venv" scripts/requirements.txt
make_venv "$extra_venv" tests/pytorch/requirements.txt
exec "$extra_venv/bin/python" -m pytest tests/pytorch tests/docs "$@"
