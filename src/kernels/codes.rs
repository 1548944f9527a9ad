//! Where GGUF keeps the scales and the codes of each quantized format's unit.

use super::format::{BLOCK, Format};
use half::f16;
use std::array::from_fn;

/// The levels of IQ4_NL and IQ4_XS.
const NONLINEAR: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the value of each four-bit float.
const DOUBLED_E2M1: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
/// An MXFP4 unit's first byte is this plus the power of two that scales its doubled values.
const MXFP4_BIAS: u8 = 128;
/// That power is held to the range of the other formats' scales.
const LARGEST_POWER: u8 = 15;

impl Format {
    /// What each code stands for, in the formats whose levels aren't evenly spaced.
    pub const fn levels(self) -> Option<[i8; 16]> {
        match self {
            Self::IQ4_NL | Self::IQ4_XS => Some(NONLINEAR),
            Self::MXFP4 => Some(DOUBLED_E2M1),
            _ => None,
        }
    }

    /// Writes a row of a format that has [`levels`](Self::levels) as Q8_0. Only its scales can be rounded.
    pub fn to_q8_0(self, row: &[u8], out: &mut [u8]) {
        let levels = self.levels().expect("the format has levels");
        let blocks = self.unit_weights() / BLOCK;
        for (index, out) in out.chunks_exact_mut(Self::Q8_0.unit_bytes()).enumerate() {
            let unit = &row[index / blocks * self.unit_bytes()..];
            let block = index % blocks;
            let scale = match self {
                Self::MXFP4 => f32::from_bits(u32::from(Self::mxfp4_exponent(unit)) << 23),
                Self::IQ4_XS => self.unit_scales(unit)[0].to_f32() * f32::from(self.block_scales(unit, block)[0]),
                _ => self.unit_scales(unit)[0].to_f32(),
            };
            out[..2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
            out[2..].copy_from_slice(&self.codes(unit, block).map(|code| levels[usize::from(code)] as u8));
        }
    }

    pub(super) fn has_finite_scales(self, unit: &[u8]) -> bool {
        match self {
            Self::MXFP4 => unit[0] <= MXFP4_BIAS + LARGEST_POWER,
            _ => self.unit_scales(unit).iter().all(|scale| scale.is_finite()),
        }
    }

    /// The exponent's bits of an MXFP4 unit's scale as an F32. The two scales that are too small for that become 0.
    pub(super) fn mxfp4_exponent(unit: &[u8]) -> u8 {
        unit[0].saturating_sub(MXFP4_BIAS - 127)
    }

    /// Where the F16s of [`unit_scales`](Self::unit_scales) are in a unit.
    pub fn scale_places(self) -> &'static [usize] {
        match self {
            Self::Q4_1 | Self::Q5_1 | Self::Q4_K | Self::Q5_K => &[0, 2],
            Self::Q2_K => &[80, 82],
            Self::Q3_K => &[108],
            Self::Q6_K => &[208],
            _ => &[0],
        }
    }

    /// What a whole unit shares: a scale, and that of a minimum which is subtracted, or 0.
    pub(super) fn unit_scales(self, unit: &[u8]) -> [f16; 2] {
        let half = |&at: &usize| f16::from_le_bytes([unit[at], unit[at + 1]]);
        let [scale, minimum] = from_fn(|index| self.scale_places().get(index).map_or(f16::ZERO, half));
        if matches!(self, Self::Q4_1 | Self::Q5_1) { [scale, -minimum] } else { [scale, minimum] }
    }

    /// A block's own small integers, as its unit's [`Scaling`](super::unit::Scaling) describes them.
    pub(super) fn block_scales(self, unit: &[u8], block: usize) -> [i8; 2] {
        let halves = [2 * block, 2 * block + 1];
        let six_bits = |low: u8, high: u8| (low | high << 4) as i8;
        match self {
            Self::Q2_K => halves.map(|half| (unit[half] ^ 0x80) as i8),
            Self::Q3_K => halves.map(|half| {
                six_bits(nibble(unit[96 + half % 8], half / 8), two_bits(unit[104 + half % 4], half / 4)) - 32
            }),
            Self::Q4_K | Self::Q5_K if block < 4 => [4, 8].map(|at| (unit[at + block] & 63) as i8),
            Self::Q4_K | Self::Q5_K => {
                from_fn(|which| six_bits(nibble(unit[8 + block], which), unit[4 * which + block] >> 6))
            }
            Self::Q6_K => halves.map(|half| unit[192 + half] as i8),
            Self::IQ4_XS => {
                [six_bits(nibble(unit[4 + block / 2], block % 2), two_bits(unit[2 + block / 4], block % 4)) - 32, 0]
            }
            _ => [0; 2],
        }
    }

    /// A block's weights as unsigned codes.
    pub(super) fn codes(self, unit: &[u8], block: usize) -> [u8; BLOCK] {
        // Sixteen bytes hold the first half of a block in their low nibbles, and the second in their high ones.
        let folded = |at: usize, i: usize| nibble(unit[at + i % 16], i / 16);
        let bit = |byte: u8, index: usize| byte >> index & 1;
        match self {
            Self::Q8_0 => from_fn(|i| unit[2 + i] ^ 0x80),
            Self::Q4_0 | Self::IQ4_NL => from_fn(|i| folded(2, i)),
            Self::Q4_1 => from_fn(|i| folded(4, i)),
            Self::Q5_0 => from_fn(|i| folded(6, i) | bit(unit[2 + i / 8], i % 8) << 4),
            Self::Q5_1 => from_fn(|i| folded(8, i) | bit(unit[4 + i / 8], i % 8) << 4),
            Self::Q2_K => from_fn(|i| two_bits(unit[16 + block / 4 * 32 + i], block % 4)),
            Self::Q3_K => from_fn(|i| two_bits(unit[32 + block / 4 * 32 + i], block % 4) | bit(unit[i], block) << 2),
            Self::Q4_K => from_fn(|i| nibble(unit[16 + block / 2 * 32 + i], block % 2)),
            Self::Q5_K => from_fn(|i| nibble(unit[48 + block / 2 * 32 + i], block % 2) | bit(unit[16 + i], block) << 4),
            Self::Q6_K => from_fn(|i| {
                let half = block / 4;
                let quarter = block % 4;
                let high = two_bits(unit[128 + half * 32 + i], quarter);
                nibble(unit[half * 64 + quarter % 2 * 32 + i], quarter / 2) | high << 4
            }),
            Self::IQ4_XS => from_fn(|i| folded(8 + 16 * block, i)),
            Self::MXFP4 => from_fn(|i| folded(1, i)),
            Self::F32 | Self::F16 | Self::BF16 => unreachable!("{self:?} has no codes"),
        }
    }
}

fn nibble(byte: u8, index: usize) -> u8 {
    byte >> (4 * index) & 15
}

fn two_bits(byte: u8, index: usize) -> u8 {
    byte >> (2 * index) & 3
}
