#!/usr/bin/env bash
# Compiles and links the CUDA build on a machine with no GPU, with a toolkit from conda-forge.
# Needs micromamba. Further arguments go to `cargo build`, such as --release.
set -euo pipefail
cd "$(dirname "$0")/.."

toolkit=${RETAKE_CUDA_TOOLKIT:-$PWD/target/cuda-toolkit}
[ -x "$toolkit/bin/nvcc" ] || micromamba create --yes --quiet --prefix "$toolkit" --channel conda-forge \
    cuda-version=13.0 cuda-nvcc cuda-cudart-dev cuda-driver-dev cuda-nvrtc-dev libcublas-dev libcurand-dev

libraries=$toolkit/targets/x86_64-linux
export PATH=$PATH:$toolkit/bin CUDA_ROOT=$libraries CUDA_COMPUTE_CAP=${CUDA_COMPUTE_CAP:-90}
# The driver's stub stands in for libcuda, which only a machine with a GPU has.
export LIBRARY_PATH=$libraries/lib:$libraries/lib/stubs CARGO_PROFILE_DEV_DEBUG=0
cargo build --locked --features cuda --target-dir "${CARGO_TARGET_DIR:-target/cuda}" "$@"
