#!/usr/bin/env bash
# usage: scripts/test_aarch64.sh [GTEST_FLAG...]
# Cross-builds the kernels for AArch64, and holds them to the reference under qemu-user. That says nothing of speed.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}" g++-aarch64-linux-gnu googletest qemu-user
folder=build-aarch64
[[ -f $folder/build.ninja ]] || cmake -S scripts/cmake/aarch64 -B $folder -G Ninja --log-level=WARNING
ninja -C $folder -j "${NPUC_JOBS:-$(nproc)}" tuned_test

qemu-aarch64 -cpu neoverse-n1 $folder/tuned_test --gtest_filter='*/neon:*/neondot' "$@" | tee $folder/log
if grep -q SKIPPED $folder/log; then
  echo "a set of kernels was skipped" >&2
  exit 1
fi

# A CPU without dot products must be refused their kernels.
qemu-aarch64 -cpu cortex-a53 $folder/tuned_test --gtest_filter='*.Casts/neondot' >$folder/log
grep -q 'cannot run the neondot kernels' $folder/log
