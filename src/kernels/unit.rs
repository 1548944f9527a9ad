//! A unit of a quantized panel: how it is laid out, filled and read.
//!
//! It is a header of F16 scales `[scale][lane]` followed by its blocks. A block is, for the K formats, two small
//! integers `[2][lane]`, and then its codes as `bits` planes of `[lane][4 inputs]`.

use super::format::{BLOCK, Format};
use super::lanes::{LANES, Lanes, MOST_EIGHTS, at};
use super::scalar::Scalar;

/// The bytes of one plane: a bit for each code of a block, in each lane.
const PLANE_BYTES: usize = BLOCK * LANES / 8;

/// The layout of a quantized format's unit.
#[derive(Clone, Copy)]
pub(super) struct Unit {
    pub bits: usize,
    /// The code that means 0. Formats with a minimum have none.
    pub zero: i32,
    pub blocks: usize,
    pub header_bytes: usize,
    /// Where a block's planes start.
    pub planes_at: usize,
}

impl Unit {
    #[inline]
    pub const fn of(format: Format) -> Self {
        const SCALE_BYTES: usize = 2 * LANES;
        const PLAIN: Unit = Unit { bits: 8, zero: 128, blocks: 1, header_bytes: SCALE_BYTES, planes_at: 0 };
        const K: Unit = Unit { bits: 4, zero: 0, blocks: 8, header_bytes: 2 * SCALE_BYTES, planes_at: 2 * LANES };
        match format {
            Format::Q8_0 => PLAIN,
            Format::Q4_0 => Self { bits: 4, zero: 8, ..PLAIN },
            Format::Q5_0 => Self { bits: 5, zero: 16, ..PLAIN },
            Format::Q4_K => K,
            Format::Q5_K => Self { bits: 5, ..K },
            Format::Q6_K => Self { bits: 6, zero: 32, header_bytes: SCALE_BYTES, ..K },
            _ => panic!("float formats have no units"),
        }
    }

    #[inline]
    pub const fn block_bytes(self) -> usize {
        self.planes_at + PLANE_BYTES * self.bits
    }

    #[inline]
    pub const fn block_at(self, index: usize) -> usize {
        self.header_bytes + index * self.block_bytes()
    }

    #[inline]
    pub const fn bytes(self) -> usize {
        self.block_at(self.blocks)
    }
}

pub(super) fn place_codes(format: Format, row: &[u8], lane: usize, panel: &mut [u8]) {
    let unit = Unit::of(format);
    for (from, to) in row.chunks_exact(format.unit_bytes()).zip(panel.chunks_exact_mut(unit.bytes())) {
        let (header, blocks) = to.split_at_mut(unit.header_bytes);
        for (index, scale) in format.unit_scales(from).chunks_exact(2).enumerate() {
            header[2 * (index * LANES + lane)..][..2].copy_from_slice(scale);
        }
        for (index, block) in blocks.chunks_exact_mut(unit.block_bytes()).enumerate() {
            if unit.blocks > 1 {
                [block[lane], block[LANES + lane]] = format.block_scales(from, index);
            }
            let planes = to_planes(unit.bits, bytemuck::cast(format.codes(from, index)));
            for (plane, word) in block[unit.planes_at..].chunks_exact_mut(PLANE_BYTES).zip(planes) {
                plane[4 * lane..][..4].copy_from_slice(&word.to_ne_bytes());
            }
        }
    }
}

pub(super) fn read_codes(unit: Unit, panel: &[u8], lane: usize, out: &mut [f32]) {
    for (index, out) in out.chunks_mut(BLOCK).enumerate() {
        let header = Abreast([panel; MOST_EIGHTS]).part(index / unit.blocks * unit.bytes(), unit.bytes());
        let block = header.part(unit.block_at(index % unit.blocks), unit.block_bytes());
        let factors = block_factors(Scalar::<LANES>, unit, header, block).map(|factor| factor[lane]);
        let words: [_; BLOCK / 4] = std::array::from_fn(|word| word_of_block(Scalar::<LANES>, unit, block, word));
        for (i, out) in out.iter_mut().enumerate() {
            let code = (i32::from(words[i / 4][lane][i % 4]) - unit.zero) as f32;
            *out = if unit.zero == 0 { factors[0] * code - factors[1] } else { factors[i / (BLOCK / 2)] * code };
        }
    }
}

/// Four planes hold the low nibbles of two words each, and any further planes hold the higher bits.
fn to_planes(bits: usize, words: [u32; 8]) -> [u32; 8] {
    if bits == 8 {
        return words;
    }
    let mut planes = [0; 8];
    for (i, word) in words.into_iter().enumerate() {
        let bit = i * (bits - 4);
        planes[i / 2] |= (word & 0x0f0f_0f0f) << (4 * (i % 2));
        planes[4 + bit / 8] |= (word >> 4 & 0x0f0f_0f0f) << (bit % 8);
    }
    planes
}

/// The same stretch of the panels that one vector covers. A vector of eight lanes reads only the first.
#[derive(Clone, Copy)]
pub(super) struct Abreast<'a>(pub [&'a [u8]; MOST_EIGHTS]);

impl<'a> Abreast<'a> {
    #[inline(always)]
    pub fn part(self, start: usize, len: usize) -> Self {
        Self([&self.0[0][start..][..len], &self.0[1][start..][..len]])
    }

    /// Each panel's `N` bytes from `start` on, as a load asks for them.
    #[inline(always)]
    pub fn at<const N: usize>(self, start: usize) -> impl Fn(usize) -> &'a [u8; N] {
        #[inline(always)]
        move |eight| at(self.0[eight], start)
    }
}

/// One word of [`to_planes`]'s argument, for all lanes at once.
#[inline(always)]
pub(super) fn word_of_block<L: Lanes>(l: L, unit: Unit, block: Abreast, index: usize) -> L::Bytes {
    let plane = |number: usize| block.at(unit.planes_at + PLANE_BYTES * number);
    if unit.bits == 8 {
        return l.load_bytes(plane(index));
    }
    let low = l.field(l.load_bytes(plane(index / 2)), 4 * (index % 2) as i32, 15);
    if unit.bits == 4 {
        return low;
    }
    let bit = index * (unit.bits - 4);
    l.or(low, l.field(l.load_bytes(plane(4 + bit / 8)), (bit % 8) as i32 - 4, (1 << unit.bits) - 16))
}

/// A block's two factors: its scale and its minimum, or for Q6_K a scale for each half. Both products are exact.
#[inline(always)]
pub(super) fn block_factors<L: Lanes>(l: L, unit: Unit, header: Abreast, block: Abreast) -> [L::Floats; 2] {
    let first = l.load_f16(header.at(0));
    if unit.blocks == 1 {
        return [first; 2];
    }
    let second = l.load_f16(header.at(unit.header_bytes - 16));
    [l.mul(first, l.load_i8(block.at(0))), l.mul(second, l.load_i8(block.at(LANES)))]
}
