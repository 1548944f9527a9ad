//! Where GGUF keeps the scales and the codes of each quantized format's unit.

use super::format::{BLOCK, Format};
use std::array::from_fn;

impl Format {
    /// The F16 scales that a whole unit shares.
    pub(super) fn unit_scales(self, unit: &[u8]) -> &[u8] {
        match self {
            Self::Q4_K | Self::Q5_K => &unit[..4],
            Self::Q6_K => &unit[208..],
            _ => &unit[..2],
        }
    }

    /// The two small integers of a K format's block: a scale and a minimum, or for Q6_K a scale for each half.
    pub(super) fn block_scales(self, unit: &[u8], block: usize) -> [u8; 2] {
        let packed = &unit[4..16];
        match self {
            Self::Q6_K => [unit[192 + 2 * block], unit[193 + 2 * block]],
            _ if block < 4 => [packed[block] & 63, packed[block + 4] & 63],
            _ => [
                (packed[block + 4] & 15) | (packed[block - 4] >> 6) << 4,
                (packed[block + 4] >> 4) | (packed[block] >> 6) << 4,
            ],
        }
    }

    /// A block's weights as unsigned codes. The offsets are those of GGUF's units.
    pub(super) fn codes(self, unit: &[u8], block: usize) -> [u8; BLOCK] {
        let nibble = |byte: u8, high: usize| byte >> (4 * high) & 15;
        match self {
            Self::Q8_0 => from_fn(|i| unit[2 + i] ^ 0x80),
            Self::Q4_0 => from_fn(|i| nibble(unit[2 + i % 16], i / 16)),
            Self::Q5_0 => from_fn(|i| nibble(unit[6 + i % 16], i / 16) | (unit[2 + i / 8] >> (i % 8) & 1) << 4),
            Self::Q4_K => from_fn(|i| nibble(unit[16 + block / 2 * 32 + i], block % 2)),
            Self::Q5_K => {
                from_fn(|i| nibble(unit[48 + block / 2 * 32 + i], block % 2) | (unit[16 + i] >> block & 1) << 4)
            }
            Self::Q6_K => from_fn(|i| {
                let half = block / 4;
                let quarter = block % 4;
                let high = unit[128 + half * 32 + i] >> (2 * quarter) & 3;
                nibble(unit[half * 64 + quarter % 2 * 32 + i], quarter / 2) | high << 4
            }),
            _ => unreachable!("{self:?} has no codes"),
        }
    }
}
