#!/usr/bin/env bash
# Lets Qualcomm's own compiler judge what npuc calls legal; see docs/qualcomm.md, or pass --help.
# Installs the onnxruntime-qnn wheel, which needs x86-64 Linux, into NPUC_QNN_VENV (default build/qnn-venv).
# Relative paths start at the root of the checkout.
set -euo pipefail
source "$(dirname "$0")/common.sh"

qnn_venv=${NPUC_QNN_VENV:-$PWD/build/qnn-venv}
build npuc >&2
make_venv "$qnn_venv" bench/qualcomm/requirements.txt
exec "$qnn_venv/bin/python" -m bench.qualcomm "$@"
