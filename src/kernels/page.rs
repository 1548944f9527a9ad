//! Where keys and values sit in a page, as F16 or as eight-bit codes with scales.
//!
//! Each K/V head has its keys as `[dimension][position]`, so that lanes run across positions when scoring, and then
//! its values as `[position][dimension]`, so that lanes run across dimensions when mixing. A position has scales of its
//! own, so its bytes never depend on its neighbours.

use super::InstructionSet;
use super::lanes::{Eight, LANES, Lanes, ROUNDER, at, load_padded};
use super::pool::Pool;
use half::f16;

pub const PAGE_TOKENS: usize = 32;
/// The dimensions of a key that share a scale. A few of a key's are far larger than the rest, unlike a value's.
pub(super) const KEY_BLOCK: usize = 32;
/// The fewest keys that are worth a hand-off. Each of a position's is in a row of its own.
const WRITE_GRAIN: usize = 512;
/// All that is stored is clamped to this, so that a weight of zero on a neighbour's position adds exactly nothing.
const LARGEST: f32 = 65504.0;

/// One layer's part of every page.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    pub offset: usize,
    pub heads: usize,
    pub head_dim: usize,
    pub format: KvFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KvFormat {
    F16,
    Q8,
}

/// The parts of one head, in their order. In F16 there are no scales.
pub struct Head<Bytes> {
    pub keys: Bytes,
    /// `[block][position]`, in F16.
    pub key_scales: Bytes,
    pub values: Bytes,
    /// `[position]`, in F32.
    pub value_scales: Bytes,
}

impl KvFormat {
    /// The bytes of one dimension of one key or value.
    pub(super) const fn cell_bytes(self) -> usize {
        match self {
            Self::F16 => 2,
            Self::Q8 => 1,
        }
    }
}

impl Section {
    /// The floats in one position's keys, and in its values.
    pub fn width(self) -> usize {
        self.heads * self.head_dim
    }

    pub fn padded_dim(self) -> usize {
        self.head_dim.next_multiple_of(LANES)
    }

    #[inline(always)]
    pub fn part_bytes(self) -> Head<usize> {
        let scaled = usize::from(self.format == KvFormat::Q8);
        Head {
            keys: PAGE_TOKENS * self.head_dim * self.format.cell_bytes(),
            key_scales: PAGE_TOKENS * self.head_dim.div_ceil(KEY_BLOCK) * size_of::<f16>() * scaled,
            values: PAGE_TOKENS * self.padded_dim() * self.format.cell_bytes(),
            value_scales: PAGE_TOKENS * size_of::<f32>() * scaled,
        }
    }

    #[inline(always)]
    pub fn head_bytes(self) -> usize {
        let Head { keys, key_scales, values, value_scales } = self.part_bytes();
        keys + key_scales + values + value_scales
    }

    pub fn bytes(self) -> usize {
        self.heads * self.head_bytes()
    }

    #[inline(always)]
    pub(super) fn head(self, page: &[u8], head: usize) -> Head<&[u8]> {
        let bytes = &page[self.offset + head * self.head_bytes()..][..self.head_bytes()];
        self.split(bytes, <[u8]>::split_at)
    }

    #[inline(always)]
    fn split<Bytes>(self, head: Bytes, split_at: impl Fn(Bytes, usize) -> (Bytes, Bytes)) -> Head<Bytes> {
        let lengths = self.part_bytes();
        let (keys, rest) = split_at(head, lengths.keys);
        let (key_scales, rest) = split_at(rest, lengths.key_scales);
        let (values, value_scales) = split_at(rest, lengths.values);
        Head { keys, key_scales, values, value_scales }
    }

    /// Writes rows of `[head][dimension]` from position `first` of the page on.
    pub fn write(self, set: InstructionSet, page: &mut [u8], first: usize, keys: &[f32], values: &[f32]) {
        for (head, bytes) in page[self.offset..][..self.bytes()].chunks_exact_mut(self.head_bytes()).enumerate() {
            self.write_head(set, head, bytes, first, [keys, values]);
        }
    }

    /// The same, with the heads split among threads.
    pub fn write_on(
        self,
        set: InstructionSet,
        pool: &mut Pool,
        page: &mut [u8],
        first: usize,
        keys: &[f32],
        values: &[f32],
    ) {
        let grain = WRITE_GRAIN.div_ceil(keys.len() / self.heads);
        pool.each(&mut page[self.offset..][..self.bytes()], self.head_bytes(), grain, |head, bytes| {
            self.write_head(set, head, bytes, first, [keys, values]);
        });
    }

    fn write_head(
        self,
        set: InstructionSet,
        index: usize,
        bytes: &mut [u8],
        first: usize,
        [keys, values]: [&[f32]; 2],
    ) {
        let mut head = self.split(bytes, <[u8]>::split_at_mut);
        let own = index * self.head_dim..(index + 1) * self.head_dim;
        let rows = keys.chunks_exact(self.width()).zip(values.chunks_exact(self.width()));
        with_lanes!(set, |l| for (position, (keys, values)) in (first..).zip(rows) {
            match self.format {
                KvFormat::F16 => head.write_halves(l.eight(), position, &keys[own.clone()], &values[own.clone()]),
                KvFormat::Q8 => head.write_codes(position, &keys[own.clone()], &values[own.clone()]),
            }
        });
    }

    /// Zeroes the positions from `first` on.
    pub fn clear_from(self, page: &mut [u8], first: usize) {
        let clear_rows = |part: &mut [u8], position_bytes: usize| {
            for row in part.chunks_exact_mut(PAGE_TOKENS * position_bytes) {
                row[first * position_bytes..].fill(0);
            }
        };
        for bytes in page[self.offset..][..self.bytes()].chunks_exact_mut(self.head_bytes()) {
            let head = self.split(bytes, <[u8]>::split_at_mut);
            clear_rows(head.keys, self.format.cell_bytes());
            clear_rows(head.key_scales, size_of::<f16>());
            clear_rows(head.values, self.padded_dim() * self.format.cell_bytes());
            clear_rows(head.value_scales, size_of::<f32>());
        }
    }

    /// Reads one position back as `[head][dimension]`.
    pub fn read(self, page: &[u8], position: usize, keys: &mut [f32], values: &mut [f32]) {
        let half = |part: &[u8], index: usize| f16::from_le_bytes(*at(part, 2 * index)).to_f32();
        let code = |part: &[u8], index: usize| f32::from(part[index] as i8);
        let heads = keys.chunks_exact_mut(self.head_dim).zip(values.chunks_exact_mut(self.head_dim));
        for (index, (keys, values)) in heads.enumerate() {
            let head = self.head(page, index);
            for (dim, (key, value)) in keys.iter_mut().zip(values).enumerate() {
                let key_at = dim * PAGE_TOKENS + position;
                let value_at = position * self.padded_dim() + dim;
                match self.format {
                    KvFormat::F16 => {
                        *key = half(head.keys, key_at);
                        *value = half(head.values, value_at);
                    }
                    KvFormat::Q8 => {
                        *key =
                            code(head.keys, key_at) * half(head.key_scales, dim / KEY_BLOCK * PAGE_TOKENS + position);
                        *value = code(head.values, value_at) * f32::from_le_bytes(*at(head.value_scales, 4 * position));
                    }
                }
            }
        }
    }
}

impl Head<&mut [u8]> {
    #[inline(always)]
    fn write_halves<L: Eight>(&mut self, l: L, position: usize, keys: &[f32], values: &[f32]) {
        let key_rows = self.keys.as_chunks_mut::<{ 2 * PAGE_TOKENS }>().0;
        for (keys, rows) in keys.chunks(LANES).zip(key_rows.chunks_mut(LANES)) {
            for (row, key) in rows.iter_mut().zip(narrow(l, keys)) {
                row[2 * position..][..2].copy_from_slice(&key.to_le_bytes());
            }
        }
        let row_bytes = self.values.len() / PAGE_TOKENS;
        for (values, slot) in values.chunks(LANES).zip(self.values[position * row_bytes..].as_chunks_mut::<16>().0) {
            *slot = bytemuck::cast(narrow(l, values));
        }
    }

    #[inline(always)]
    fn write_codes(&mut self, position: usize, keys: &[f32], values: &[f32]) {
        let key_rows = self.keys.as_chunks_mut::<PAGE_TOKENS>().0;
        for (block, (keys, rows)) in keys.chunks(KEY_BLOCK).zip(key_rows.chunks_mut(KEY_BLOCK)).enumerate() {
            let scale = f16::from_f32(scale_of(keys));
            self.key_scales[2 * (block * PAGE_TOKENS + position)..][..2].copy_from_slice(&scale.to_le_bytes());
            for (row, code) in rows.iter_mut().zip(codes(keys, scale.to_f32())) {
                row[position] = code;
            }
        }
        let scale = scale_of(values);
        self.value_scales[4 * position..][..4].copy_from_slice(&scale.to_le_bytes());
        let row_bytes = self.values.len() / PAGE_TOKENS;
        let row = &mut self.values[position * row_bytes..][..row_bytes];
        row.fill(0);
        for (cell, code) in row.iter_mut().zip(codes(values, scale)) {
            *cell = code;
        }
    }
}

#[inline(always)]
fn narrow<L: Eight>(l: L, values: &[f32]) -> [u16; LANES] {
    l.to_f16(l.min(l.max(load_padded(l, values), l.splat(-LARGEST)), l.splat(LARGEST)))
}

#[inline(always)]
fn scale_of(values: &[f32]) -> f32 {
    // Sign-free floats order as their bits do, NaN last, and an integer maximum is vectorized.
    let peak = values.iter().fold(0, |peak, value| peak.max(value.abs().to_bits()));
    f32::from_bits(peak.min(LARGEST.to_bits())) / 127.0
}

#[inline(always)]
#[allow(clippy::manual_clamp, reason = "`clamp` would keep a NaN")]
fn codes(values: &[f32], scale: f32) -> impl Iterator<Item = u8> {
    let inverse = if scale.is_normal() { 1.0 / scale } else { 0.0 };
    values.iter().map(move |value| ((value * inverse).max(-127.0).min(127.0) + ROUNDER).to_bits() as u8)
}
