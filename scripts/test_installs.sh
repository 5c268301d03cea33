#!/usr/bin/env bash
# usage: scripts/test_installs.sh [folder] [wheel] [git] [torch]
# Installs npuc with pip in each way, into fresh environments outside the checkout, and runs the main job in each, from
# Python and with the command: a float model to a checked device file. "git" installs HEAD. "torch" installs the wheel
# with that extra, which takes gigabytes, and runs the docs' PyTorch scripts. The default is all four.
set -euo pipefail
source "$(dirname "$0")/common.sh"

checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
install_packages g++ git python3-dev python3-venv
unset PYTHONPATH

# fresh NAME: enters a new environment, in an empty folder.
fresh() {
  printf '\n== %s\n' "$1"
  mkdir "$work/$1"
  cd "$work/$1"
  python3 -m venv venv
  source venv/bin/activate
}

# The checkout and pip's clone of it are in different places, and ccache must see the same paths in both.
pip_in() { CCACHE_BASEDIR=$1 TMPDIR=$work pip --quiet --disable-pip-version-check "${@:2}"; }

wheel() {
  [[ -d $work/dist ]] || CCACHE_BASEDIR=$checkout "$checkout/scripts/wheel.sh" "$work/dist" >&2
  echo "$work"/dist/npuc-*.whl
}

main_job() {
  python "$checkout/tests/docs/examples.py" "$checkout/README.md" onnxruntime_qnn
  python "$checkout/tests/docs/examples.py" "$checkout/docs/python.md"
  [[ $(command -v npuc) == "$VIRTUAL_ENV/bin/npuc" ]]
  [[ $(npuc --version) == "npuc $(python -c 'from importlib.metadata import version; print(version("npuc"))')" ]]
  local demo=examples/denoiser
  npuc quantize $demo/float.onnx --calibration $demo/noisy.npy --scheme 16a8w -o quantized.onnx
  npuc compile quantized.onnx -o model.npuc --strict
  npuc validate $demo/float.onnx model.npuc --data $demo/noisy.npy --min-sqnr 20
  npuc run model.npuc --input $demo/noisy.npy -o denoised.npz

  # Protobuf must be the package's own copy, and not one that this machine happens to have.
  local libraries
  libraries=$(ldd "$VIRTUAL_ENV"/lib/python*/site-packages/npuc/{bin/npuc,_native*.so})
  [[ $(grep -c "libprotobuf.* => $VIRTUAL_ENV/" <<<"$libraries") == 2 ]]
}

(($#)) || set -- folder wheel git torch
for way in "$@"; do
  fresh "$way"
  case $way in
    folder) pip_in "$checkout" install "${checkout}[qnn]" ;;
    wheel) pip_in "$work" install "$(wheel)[qnn]" ;;
    git) pip_in "$work" install "npuc[qnn] @ git+file://localhost$checkout" ;;
    torch) pip_in "$work" install --no-compile "$(wheel)[torch]" ;;
    *) echo "there is no way called $way" >&2 && exit 2 ;;
  esac
  if [[ $way == torch ]]; then
    python "$checkout/tests/docs/examples.py" "$checkout/docs/pytorch.md" torch
    pip freeze | grep -E '^(torch|onnx|onnxscript)=='
  else
    main_job
  fi
  deactivate
done
echo "$# passed, 0 failed"
