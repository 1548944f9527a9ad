#!/usr/bin/env bash
# Starts each target's corpus from the project's own files. A model's input begins with its number among the fixtures.
set -euo pipefail
cd "$(dirname "$0")"
export LC_ALL=C
mkdir -p corpus/{gguf,config,prompt_file}

numbered() { printf "\\x$(printf %02x "$1")"; }

number=0
for file in ../tests/fixtures/gguf/*.gguf; do
    { numbered $number; head -c 16000 "$file"; } >"corpus/gguf/seed-$number"
    number=$((number + 1))
done
number=0
for folder in ../tests/fixtures/models/*; do
    [ -d "$folder" ] || continue
    { numbered $number; tr -d ' \n' <"$folder/config.json"; } >"corpus/config/seed-$number"
    number=$((number + 1))
done
cp ../prompts/* corpus/prompt_file/
