#!/usr/bin/env bash
# Installs what is missing, builds npuc, and runs the demo: an audio denoiser, quantized, compiled, run and validated.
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
show build/npuc quantize $demo/float.onnx --calibration $demo/calibration.npy --scheme 16a8w -o build/demo/denoiser.onnx
show build/npuc compile build/demo/denoiser.onnx -o build/demo/denoiser.npuc
show build/npuc run build/demo/denoiser.npuc --input $demo/noisy.npy -o build/demo/denoised.npz
show build/npuc validate $demo/float.onnx build/demo/denoiser.npuc --data $demo/noisy.npy --min-sqnr 40 \
  --html build/demo/report.html
show python3 $demo/listen.py build/demo/denoised.npz
