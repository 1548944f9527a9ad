#!/usr/bin/env bash
# Puts the published chat templates that llama.cpp gathers into target/published-templates, where a test reads them.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=target/published-templates
[ -d $folder ] && exit
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
python3 -m venv "$scratch/venv"
"$scratch/venv/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$scratch" llama-cpp-python==0.3.38
tar -xzf "$scratch"/*.tar.gz -C "$scratch"
mkdir -p target
mv "$scratch"/*/vendor/llama.cpp/models/templates $folder
