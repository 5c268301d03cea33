#!/usr/bin/env bash
# Fuzzes the readers with libFuzzer, AddressSanitizer and UBSan; see docs/robustness.md, or pass --help.
set -euo pipefail
source "$(dirname "$0")/common.sh"

build npuc >&2
build_sanitized address fuzzer >&2
make_venv "$venv" scripts/requirements.txt
exec "$venv/bin/python" -m bench.fuzz "$@"
