#!/usr/bin/env bash
# Installs what is missing, builds npuc, and runs the demo: a quantized audio denoiser, compiled and run.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages python3
build npuc

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

demo=examples/denoiser
mkdir -p build/demo
show build/npuc compile $demo/16a8w.onnx -o build/demo/denoiser.npuc
show build/npuc run build/demo/denoiser.npuc --input $demo/noisy.npy -o build/demo/denoised.npz
show python3 $demo/listen.py build/demo/denoised.npz
