#!/usr/bin/env bash
# Lets Qualcomm's own compiler judge what npuc calls legal; see docs/qualcomm.md, or pass --help.
# It uses the tests' environment, which has the onnxruntime-qnn wheel on x86-64 Linux.
# Relative paths start at the root of the checkout.
set -euo pipefail
source "$(dirname "$0")/common.sh"

configure_python >&2
build npuc _native >&2
PYTHONPATH=build/python exec "$venv/bin/python" -m bench.qualcomm "$@"
