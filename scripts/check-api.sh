#!/usr/bin/env bash
# Checks that the library still offers all of the released API. Further arguments go to cargo-semver-checks.
# Only the default features are compared, since `cuda` and `metal` need their toolkits and add nothing to the API.
set -euo pipefail
cd "$(dirname "$0")/.."

released=6402c32
# Each version of the checker reads the documentation format of only a few Rust releases.
checker_version=0.51.0
tools=$PWD/target/semver-tools
export PATH=$PATH:$tools/bin

# Unoptimized, it builds in a fraction of the time and is quick enough for one crate.
command -v cargo-semver-checks >/dev/null || CARGO_PROFILE_DEV_DEBUG=0 \
    cargo install --locked --debug --root "$tools" --version "$checker_version" cargo-semver-checks

cargo semver-checks --baseline-rev "$released" --release-type minor --default-features "$@"
