#!/usr/bin/env bash
# Builds for 64-bit Arm and, under emulation, checks the known logits hashes on NEON and i8mm.
# Needs micromamba, and Debian's qemu-user and gcc-aarch64-linux-gnu.
set -euo pipefail
cd "$(dirname "$0")/.."

toolchain=${RETAKE_ARM_TOOLCHAIN:-$PWD/target/arm-toolchain}
[ -x "$toolchain/bin/cargo" ] || micromamba create --yes --quiet --prefix "$toolchain" --channel conda-forge \
    rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0

emulator="qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu"
export PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target/arm} CARGO_PROFILE_DEV_DEBUG=0
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
# Candle's matrix library has half-precision assembly that builds unoptimized only with this feature on.
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS="-C target-feature=+fp16"
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
options=(--locked --target aarch64-unknown-linux-gnu)
# This toolchain is one release older than ours, and some dependencies use a macro that it has only as unstable.
export RUSTC_BOOTSTRAP=1
options+=(--ignore-rust-version -Zprofile-rustflags)
for package in sysinfo@0.39.6 rustyline rusqlite; do
    options+=(--config "profile.dev.package.'$package'.rustflags=['-Zcrate-attr=feature(cfg_select)']")
done
cargo build "${options[@]}"

RETAKE_HOME=$(mktemp -d)
export RETAKE_HOME
trap 'rm -r "$RETAKE_HOME"' EXIT
check() {
    local kernels=$1 kv_type=$2 hashes=$3
    while read -r name quant hash; do
        printf 'The same bits. %.0s' {1..30} |
            RETAKE_KERNELS=$kernels $emulator "$CARGO_TARGET_DIR/aarch64-unknown-linux-gnu/debug/retake" run \
                -m tests/fixtures/*/"$name" --quant "$quant" --kv-type "$kv_type" \
                --no-cache --json --seed 1 --max-tokens 8 | grep -q "$hash"
        echo "$name $quant, K/V in $kv_type: the same bits on $kernels"
    done < "tests/fixtures/$hashes"
}
for kernels in neon i8mm; do
    check $kernels f16 logits_hashes.txt
    check $kernels q8_0 logits_hashes_kv_q8_0.txt
done
