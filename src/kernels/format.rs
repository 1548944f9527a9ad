//! Weight formats as files store them, row by row: their sizes, and how to quantize a row.

use super::lanes::ROUNDER;
use half::{bf16, f16};

/// Weights that share one integer dot product.
pub const BLOCK: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "these are the formats' published names")]
pub enum Format {
    F32,
    F16,
    BF16,
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q2_K,
    Q3_K,
    Q4_K,
    Q5_K,
    Q6_K,
    IQ4_NL,
    IQ4_XS,
    MXFP4,
}

impl Format {
    pub const ALL: [Self; 16] = {
        use Format::*;
        [F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4]
    };

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16)
    }

    /// How many weights a file stores as a unit.
    pub const fn unit_weights(self) -> usize {
        self.unit().0
    }

    pub const fn unit_bytes(self) -> usize {
        self.unit().1
    }

    pub(super) const fn unit(self) -> (usize, usize) {
        match self {
            Self::F32 => (1, 4),
            Self::F16 | Self::BF16 => (1, 2),
            Self::Q8_0 => (32, 34),
            Self::Q4_0 | Self::IQ4_NL => (32, 18),
            Self::Q4_1 => (32, 20),
            Self::Q5_0 => (32, 22),
            Self::Q5_1 => (32, 24),
            Self::Q2_K => (256, 84),
            Self::Q3_K => (256, 110),
            Self::Q4_K => (256, 144),
            Self::Q5_K => (256, 176),
            Self::Q6_K => (256, 210),
            Self::IQ4_XS => (256, 136),
            Self::MXFP4 => (32, 17),
        }
    }

    pub const fn row_bytes(self, weights: usize) -> usize {
        weights.div_ceil(self.unit_weights()) * self.unit_bytes()
    }

    /// Reads a row of a float format into the start of `out`.
    pub fn widen(self, row: &[u8], out: &mut [f32]) {
        match self {
            Self::F32 => widen_with(row, out, f32::from_le_bytes),
            Self::F16 => widen_with(row, out, |bytes| f16::from_le_bytes(bytes).to_f32_const()),
            Self::BF16 => widen_with(row, out, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            _ => unreachable!("{self:?} is not a float format"),
        }
    }

    /// Writes `values`, a whole number of blocks, as a row of Q8_0 or Q4_0.
    pub fn quantize(self, values: &[f32], row: &mut [u8]) {
        for (values, unit) in values.as_chunks::<BLOCK>().0.iter().zip(row.chunks_exact_mut(self.unit_bytes())) {
            // Sign-free floats order as their bits do, and an integer maximum is vectorized.
            let peak = f32::from_bits(values.iter().fold(0, |peak, value| peak.max(value.abs().to_bits())));
            let scale = match self {
                Self::Q8_0 => peak / 127.0,
                // The largest weight gets the code -8, which has no opposite.
                Self::Q4_0 => values.iter().find(|value| value.abs() == peak).map_or(0.0, |value| value / -8.0),
                _ => unreachable!("nothing is quantized to {self:?}"),
            };
            let inverse = if scale.is_normal() { 1.0 / scale } else { 0.0 };

            let codes = values.map(|value| (value * inverse + ROUNDER).to_bits() as u8);
            unit[..2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
            if self == Self::Q8_0 {
                unit[2..].copy_from_slice(&codes);
            } else {
                let nibble = |i: usize| codes[i].wrapping_add(8).min(15);
                for i in 0..BLOCK / 2 {
                    unit[2 + i] = nibble(i) | nibble(i + BLOCK / 2) << 4;
                }
            }
        }
    }

    /// Whether a row stays finite when it runs in the format `running`. A quantized one does if its scales are.
    pub fn is_finite(self, row: &[u8], running: Self) -> bool {
        // Sign-free floats order as their bits do, NaN last.
        let largest_half = |bytes: &[u8]| {
            bytes.as_chunks().0.iter().fold(0, |peak, &half| peak.max(u16::from_le_bytes(half) & i16::MAX as u16))
        };
        let peak = match self {
            Self::F32 => {
                let bits = row.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).abs().to_bits());
                f32::from_bits(bits.fold(0, u32::max))
            }
            Self::F16 => f16::from_bits(largest_half(row)).to_f32(),
            Self::BF16 => bf16::from_bits(largest_half(row)).to_f32(),
            _ => return row.chunks_exact(self.unit_bytes()).all(|unit| self.has_finite_scales(unit)),
        };
        match running {
            Self::Q8_0 => f16::from_f32(peak / 127.0).is_finite(),
            Self::Q4_0 => f16::from_f32(peak / 8.0).is_finite(),
            _ => peak.is_finite(),
        }
    }
}

fn widen_with<const BYTES: usize>(row: &[u8], out: &mut [f32], widen: impl Fn([u8; BYTES]) -> f32) {
    for (out, &bytes) in out.iter_mut().zip(row.as_chunks().0) {
        *out = widen(bytes);
    }
}
