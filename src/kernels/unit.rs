//! A unit of a quantized panel: how it is laid out, filled and read.
//!
//! It is a header of scales `[scale][lane]` followed by its blocks. A block is any small integers of its own,
//! `[integer][lane]`, and then its codes as `bits` planes of `[lane][4 inputs]`.

use super::format::{BLOCK, Format};
use super::lanes::{LANES, Lanes, MOST_EIGHTS, ROUNDER, at};
use super::scalar::Scalar;

/// The bytes of one plane: a bit for each code of a block, in each lane.
const PLANE_BYTES: usize = BLOCK * LANES / 8;
/// The bytes of an F16 in each lane.
const SCALE_BYTES: usize = 2 * LANES;

/// The layout of a quantized format's unit.
#[derive(Clone, Copy)]
pub struct Unit {
    /// Of a code as it is stored.
    pub bits: usize,
    /// What a stored code is looked up in, to give the one that is multiplied.
    levels: Option<[i8; 16]>,
    /// The multiplied code that means 0. Formats with a minimum have none.
    pub zero: i32,
    pub blocks: usize,
    scaling: Scaling,
}

/// Where a block's scale comes from, and the minimum that some formats subtract from each weight.
#[derive(Clone, Copy)]
pub(super) enum Scaling {
    /// An F16.
    Plain,
    /// Two F16s.
    WithMinimum,
    /// A byte: the bits of an F32's exponent, less 128.
    PowerOfTwo,
    /// The unit's F16 times the block's integer.
    ByBlock,
    /// The unit's two F16s, times the block's two integers.
    ByBlockWithMinimum,
    /// The unit's F16, times an integer for each half of the block.
    ByHalf,
    /// The unit's two F16s, times the low and the high nibble of a byte for each half. The byte is stored less 128.
    ByHalfWithMinimum,
}

/// For each part of a block: a weight is `scale * (code - zero) - minimum`. Every one is exact.
#[derive(Clone, Copy)]
pub(super) struct Factors<F> {
    pub scales: [F; 2],
    pub minimums: [F; 2],
}

impl Unit {
    #[inline]
    pub const fn of(format: Format) -> Self {
        let (bits, zero, scaling) = match format {
            Format::Q8_0 => (8, 128, Scaling::Plain),
            Format::Q4_0 => (4, 8, Scaling::Plain),
            Format::Q4_1 => (4, 0, Scaling::WithMinimum),
            Format::Q5_0 => (5, 16, Scaling::Plain),
            Format::Q5_1 => (5, 0, Scaling::WithMinimum),
            Format::Q2_K => (2, 0, Scaling::ByHalfWithMinimum),
            Format::Q3_K => (3, 4, Scaling::ByHalf),
            Format::Q4_K => (4, 0, Scaling::ByBlockWithMinimum),
            Format::Q5_K => (5, 0, Scaling::ByBlockWithMinimum),
            Format::Q6_K => (6, 32, Scaling::ByHalf),
            Format::IQ4_NL => (4, 128, Scaling::Plain),
            Format::IQ4_XS => (4, 128, Scaling::ByBlock),
            Format::MXFP4 => (4, 16, Scaling::PowerOfTwo),
            Format::F32 | Format::F16 | Format::BF16 => panic!("float formats have no units"),
        };
        Self { bits, levels: format.levels(), zero, blocks: format.unit_weights() / BLOCK, scaling }
    }

    /// The bits of a code as it is multiplied.
    pub const fn multiplied_bits(self) -> usize {
        if self.levels.is_some() { (2 * self.zero).ilog2() as usize } else { self.bits }
    }

    #[inline]
    pub const fn has_minimum(self) -> bool {
        self.zero == 0
    }

    /// Whether each half of a block has factors of its own.
    #[inline]
    pub const fn has_halves(self) -> bool {
        matches!(self.scaling, Scaling::ByHalf | Scaling::ByHalfWithMinimum)
    }

    #[inline]
    pub const fn header_bytes(self) -> usize {
        match self.scaling {
            Scaling::PowerOfTwo => LANES,
            _ if self.has_minimum() => 2 * SCALE_BYTES,
            _ => SCALE_BYTES,
        }
    }

    /// Where a block's planes start.
    #[inline]
    pub const fn planes_at(self) -> usize {
        match self.scaling {
            Scaling::Plain | Scaling::WithMinimum | Scaling::PowerOfTwo => 0,
            Scaling::ByBlock => LANES,
            Scaling::ByBlockWithMinimum | Scaling::ByHalf | Scaling::ByHalfWithMinimum => 2 * LANES,
        }
    }

    /// The bits of a code that lie together in the first planes. Any further planes hold the higher ones.
    #[inline]
    pub const fn low_bits(self) -> usize {
        1 << self.bits.ilog2()
    }

    #[inline]
    pub const fn block_bytes(self) -> usize {
        self.planes_at() + PLANE_BYTES * self.bits
    }

    #[inline]
    pub const fn block_at(self, index: usize) -> usize {
        self.header_bytes() + index * self.block_bytes()
    }

    #[inline]
    pub const fn bytes(self) -> usize {
        self.block_at(self.blocks)
    }
}

pub(super) fn place_codes(format: Format, row: &[u8], lane: usize, panel: &mut [u8]) {
    let unit = Unit::of(format);
    for (from, to) in row.chunks_exact(format.unit_bytes()).zip(panel.chunks_exact_mut(unit.bytes())) {
        let (header, blocks) = to.split_at_mut(unit.header_bytes());
        if let Scaling::PowerOfTwo = unit.scaling {
            header[lane] = Format::mxfp4_exponent(from) ^ 0x80;
        } else {
            for (lanes, scale) in header.chunks_exact_mut(SCALE_BYTES).zip(format.unit_scales(from)) {
                lanes[2 * lane..][..2].copy_from_slice(&scale.to_le_bytes());
            }
        }
        for (index, block) in blocks.chunks_exact_mut(unit.block_bytes()).enumerate() {
            let (integers, planes) = block.split_at_mut(unit.planes_at());
            for (lanes, integer) in integers.chunks_exact_mut(LANES).zip(format.block_scales(from, index)) {
                lanes[lane] = integer as u8;
            }
            let words = to_planes(unit, bytemuck::cast(format.codes(from, index)));
            for (plane, word) in planes.chunks_exact_mut(PLANE_BYTES).zip(words) {
                plane[4 * lane..][..4].copy_from_slice(&word.to_ne_bytes());
            }
        }
    }
}

pub(super) fn read_codes(unit: Unit, panel: &[u8], lane: usize, out: &mut [f32]) {
    for (index, out) in out.chunks_mut(BLOCK).enumerate() {
        let header = Abreast([panel; MOST_EIGHTS]).part(index / unit.blocks * unit.bytes(), unit.bytes());
        let block = header.part(unit.block_at(index % unit.blocks), unit.block_bytes());
        let Factors { scales, minimums } = block_factors(Scalar::<LANES>, unit, header, block);
        let words: [_; BLOCK / 4] = std::array::from_fn(|word| word_of_block(Scalar::<LANES>, unit, block, word));
        for (i, out) in out.iter_mut().enumerate() {
            let code = (i32::from(words[i / 4][lane][i % 4]) - unit.zero) as f32;
            let half = i / (BLOCK / 2);
            *out = scales[half][lane] * code - minimums[half][lane];
        }
    }
}

/// Each of `words` has four codes, one to a byte.
fn to_planes(unit: Unit, words: [u32; 8]) -> [u32; 8] {
    if unit.bits == 8 {
        return words;
    }
    let low_bits = unit.low_bits();
    let low_mask = 0x0101_0101 * ((1 << low_bits) - 1);
    let mut planes = [0; 8];
    for (i, word) in words.into_iter().enumerate() {
        let low_at = i * low_bits;
        let high_at = i * (unit.bits - low_bits);
        planes[low_at / 8] |= (word & low_mask) << (low_at % 8);
        planes[low_bits + high_at / 8] |= (word >> low_bits & low_mask) << (high_at % 8);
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

/// One word of [`to_planes`]'s argument, for all lanes at once, as it is multiplied.
#[inline(always)]
pub(super) fn word_of_block<L: Lanes>(l: L, unit: Unit, block: Abreast, index: usize) -> L::Bytes {
    let plane = |number: usize| block.at(unit.planes_at() + PLANE_BYTES * number);
    if unit.bits == 8 {
        return l.load_bytes(plane(index));
    }
    let low_bits = unit.low_bits();
    let low_at = index * low_bits;
    let low = l.field(l.load_bytes(plane(low_at / 8)), (low_at % 8) as i32, (1 << low_bits) - 1);
    if let Some(levels) = unit.levels {
        let mut table = [0; 16];
        for (code, level) in table.iter_mut().zip(levels) {
            *code = (i32::from(level) + unit.zero) as u8;
        }
        return l.look_up(table, low);
    }
    if unit.bits == low_bits {
        return low;
    }
    let high_at = index * (unit.bits - low_bits);
    let high = l.load_bytes(plane(low_bits + high_at / 8));
    l.or(low, l.field(high, (high_at % 8) as i32 - low_bits as i32, (1 << unit.bits) - (1 << low_bits)))
}

#[inline(always)]
pub(super) fn block_factors<L: Lanes>(l: L, unit: Unit, header: Abreast, block: Abreast) -> Factors<L::Floats> {
    let none = [l.splat(0.0); 2];
    if let Scaling::PowerOfTwo = unit.scaling {
        let exponent = l.add(l.load_i8(header.at(0)), l.splat(ROUNDER + 128.0));
        return Factors { scales: [l.low_bits_as_exponent(exponent); 2], minimums: none };
    }
    let scale = l.load_f16(header.at(0));
    let minimum = if unit.has_minimum() { l.load_f16(header.at(SCALE_BYTES)) } else { none[0] };
    if unit.planes_at() == 0 {
        return Factors { scales: [scale; 2], minimums: [minimum; 2] };
    }
    let first = l.load_i8(block.at(0));
    let last = l.load_i8(block.at(unit.planes_at() - LANES));
    match unit.scaling {
        Scaling::ByBlockWithMinimum => {
            Factors { scales: [l.mul(scale, first); 2], minimums: [l.mul(minimum, last); 2] }
        }
        Scaling::ByHalfWithMinimum => {
            let [first, last] = [nibbles(l, first), nibbles(l, last)];
            Factors {
                scales: [l.mul(scale, first[0]), l.mul(scale, last[0])],
                minimums: [l.mul(minimum, first[1]), l.mul(minimum, last[1])],
            }
        }
        _ => Factors { scales: [l.mul(scale, first), l.mul(scale, last)], minimums: none },
    }
}

/// The low and the high nibble of bytes that are given less 128.
#[inline(always)]
fn nibbles<L: Lanes>(l: L, lowered: L::Floats) -> [L::Floats; 2] {
    let byte = l.add(lowered, l.splat(128.0));
    // A sixteenth of the byte is the high nibble and up to 15/16, so with half of that taken off, it rounds to it.
    let near_high = l.fma(byte, l.splat(1.0 / 16.0), l.splat(-15.0 / 32.0));
    let high = l.add(l.add(near_high, l.splat(ROUNDER)), l.splat(-ROUNDER));
    [l.fma(high, l.splat(-16.0), byte), high]
}
