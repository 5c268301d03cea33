#!/usr/bin/env bash
# usage: scripts/sanitize.sh [address|thread]...
# Runs the C++ tests under AddressSanitizer with UBSan, and under ThreadSanitizer. Each has a build folder of its own.
set -euo pipefail
source "$(dirname "$0")/common.sh"

(($#)) || set -- address thread
for kind in "$@"; do
  build_sanitized "$kind"
  ctest --test-dir "build-$kind" --output-on-failure --no-tests=error -j "${NPUC_JOBS:-$(nproc)}"
done
