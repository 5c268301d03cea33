#!/usr/bin/env bash
# usage: scripts/test_extras.sh torch|qnn [PYTEST ARGUMENT...]
# Runs the tests and the docs' examples that need one of the Python package's extras, which is too large for CI.
# Installs it into NPUC_EXTRA_VENV (default build/EXTRA-venv).
set -euo pipefail
source "$(dirname "$0")/common.sh"

case ${1:-} in
  torch) requirements=tests/pytorch/requirements.txt tests=(tests/pytorch tests/docs) ;;
  qnn) requirements=bench/qualcomm/requirements.txt tests=(tests/python/test_device.py tests/docs) ;;
  *) echo "usage: $0 torch|qnn [PYTEST ARGUMENT...]" >&2 && exit 2 ;;
esac
extra_venv=${NPUC_EXTRA_VENV:-$PWD/build/$1-venv}
shift

configure_python
build _native npuc-runtime npuc-compiler
make_venv "$extra_venv" scripts/requirements.txt
make_venv "$extra_venv" "$requirements"
exec "$extra_venv/bin/python" -m pytest "${tests[@]}" "$@"
