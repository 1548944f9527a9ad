#!/usr/bin/env bash
# Builds retake, installs llama.cpp for this processor, and runs one of the benchmark scripts beside this file.
# Usage: run.sh [peer|features|serve|strain|constraints|bfcl|agent|editing] [BENCHMARK ...]
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo build --release --locked
[ -d target/bench/venv ] || python3 -m venv target/bench/venv
target/bench/venv/bin/pip install --quiet --requirement scripts/bench/requirements.txt
exec target/bench/venv/bin/python "scripts/bench/${1:-peer}.py" "${@:2}"
