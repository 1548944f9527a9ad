//! Arithmetic on slices. This module knows nothing of the rest of the crate.
//!
//! The order in which one output is summed never depends on the row count, the threads or the instruction set.
//! Each kernel is written once over [`lanes::Lanes`], and both lanes and threads split outputs only.

/// Evaluates `$body` with `$lanes` bound to the chosen instruction set, compiled with that set's features.
/// Whatever the body calls with `$lanes` must be `#[inline(always)]`, or it loses the features and runs slowly.
macro_rules! with_lanes {
    ($set:expr, |$lanes:ident| $body:expr) => {
        match $set {
            $crate::kernels::InstructionSet::Scalar($lanes) => $lanes.enable(|| $body),
            #[cfg(test)]
            $crate::kernels::InstructionSet::WideScalar($lanes) => $lanes.enable(|| $body),
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::InstructionSet::Avx2($lanes) => $lanes.enable(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::InstructionSet::AvxVnni($lanes) => $lanes.enable(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::InstructionSet::Avx512($lanes) => $lanes.enable(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::kernels::InstructionSet::Neon($lanes) => $lanes.enable(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::kernels::InstructionSet::I8mm($lanes) => $lanes.enable(
                #[inline(always)]
                || $body,
            ),
        }
    };
}

/// Runs `$body` for each group of a dot's `$codes`. It is written out, as the compiler finds the loop too long to unroll.
#[cfg(target_arch = "x86_64")]
macro_rules! for_each_group {
    ($codes:expr, |$group:ident| $body:expr) => {
        for_each_group!($group in 0 1 2 3: $body);
        if $codes.len() > 4 {
            for_each_group!($group in 4 5 6 7: $body);
        }
    };
    ($group:ident in $($index:literal)*: $body:expr) => {
        $({
            let $group = $index;
            $body;
        })*
    };
}

pub mod aligned;
pub mod attention;
#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
pub mod bandwidth;
mod block;
mod codes;
pub mod delta;
pub mod format;
mod lanes;
pub mod matmul;
#[cfg(target_arch = "aarch64")]
mod neon;
pub mod pack;
pub mod page;
pub mod pool;
pub mod rowwise;
mod scalar;
mod self_check;
#[cfg(test)]
mod tests;
mod tile;
pub mod unit;

/// Raise this whenever any kernel's result changes by a bit. It is part of every fingerprint.
pub const ARITHMETIC_VERSION: u32 = 1;

/// An instruction set that this processor has. Holding one proves that its kernels are safe to call.
#[derive(Clone, Copy, Debug)]
pub enum InstructionSet {
    Scalar(scalar::Scalar),
    #[cfg(test)]
    WideScalar(scalar::Scalar<16>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(avx2::AvxVnni),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    #[cfg(target_arch = "aarch64")]
    I8mm(neon::I8mm),
}

impl InstructionSet {
    /// Every set that runs here, fastest first.
    pub fn available() -> Vec<Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::AvxVnni::detect().map(Self::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::I8mm::detect().map(Self::I8mm),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Self::Neon),
            Some(Self::Scalar(scalar::Scalar)),
            #[cfg(test)]
            Some(Self::WideScalar(scalar::Scalar)),
        ];
        detected.into_iter().flatten().collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar(_) => "scalar",
            #[cfg(test)]
            Self::WideScalar(_) => "wide scalar",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni(_) => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            #[cfg(target_arch = "aarch64")]
            Self::I8mm(_) => "i8mm",
        }
    }
}
