#!/usr/bin/env bash
# usage: scripts/wheel.sh [FOLDER]
# Builds the wheel to hand to others, in FOLDER (default dist). auditwheel adds the libraries that a system may lack,
# and gives it the manylinux tag that it has earned.
set -euo pipefail
out=$(realpath -m "${1:-dist}")
source "$(dirname "$0")/common.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
install_packages "${build_packages[@]}" python3-dev patchelf
make_venv "$work/venv" scripts/wheel-requirements.txt
"$work/venv/bin/pip" wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$work/plain" . \
  -C cmake.define.NPUC_CARRY_LIBRARIES=OFF -C build-dir=build-wheel
"$work/venv/bin/auditwheel" repair --wheel-dir "$work/repaired" "$work"/plain/npuc-*.whl
"$work/venv/bin/python" scripts/check_notices.py "$work"/repaired/npuc-*.whl
install -D --mode=644 --target-directory="$out" "$work"/repaired/npuc-*.whl
