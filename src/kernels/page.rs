//! Where keys and values sit in a page, as F16.
//!
//! Each K/V head has its keys as `[dimension][position]`, so that lanes run across positions when scoring, and then
//! its values as `[position][dimension]`, so that lanes run across dimensions when mixing.

use super::InstructionSet;
use super::lanes::{Eight, LANES, Lanes, at, load_padded, store_partial};
use super::pool::Pool;

pub const PAGE_TOKENS: usize = 32;
pub(super) const KEY_ROW_BYTES: usize = 2 * PAGE_TOKENS;
/// The fewest keys that are worth a hand-off. Each of a position's is on a cache line of its own.
const WRITE_GRAIN: usize = 512;

/// One layer's part of every page.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    pub offset: usize,
    pub heads: usize,
    pub head_dim: usize,
}

impl Section {
    /// The floats in one position's keys, and in its values.
    pub fn width(self) -> usize {
        self.heads * self.head_dim
    }

    pub(super) fn padded_dim(self) -> usize {
        self.head_dim.next_multiple_of(LANES)
    }

    fn key_bytes(self) -> usize {
        self.head_dim * KEY_ROW_BYTES
    }

    fn head_bytes(self) -> usize {
        self.key_bytes() + 2 * PAGE_TOKENS * self.padded_dim()
    }

    pub fn bytes(self) -> usize {
        self.heads * self.head_bytes()
    }

    /// One head's keys and values.
    #[inline(always)]
    pub(super) fn head(self, page: &[u8], head: usize) -> (&[u8], &[u8]) {
        page[self.offset + head * self.head_bytes()..][..self.head_bytes()].split_at(self.key_bytes())
    }

    /// Writes rows of `[head][dimension]` from position `first` of the page on.
    pub fn write(self, set: InstructionSet, page: &mut [u8], first: usize, keys: &[f32], values: &[f32]) {
        for (head, bytes) in page[self.offset..][..self.bytes()].chunks_exact_mut(self.head_bytes()).enumerate() {
            with_lanes!(set, |l| self.write_head(l.eight(), head, bytes, first, [keys, values]));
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
            with_lanes!(set, |l| self.write_head(l.eight(), head, bytes, first, [keys, values]));
        });
    }

    #[inline(always)]
    fn write_head<L: Eight>(self, l: L, head: usize, bytes: &mut [u8], first: usize, [keys, values]: [&[f32]; 2]) {
        let (key_bytes, value_bytes) = bytes.split_at_mut(self.key_bytes());
        let key_rows = key_bytes.as_chunks_mut::<KEY_ROW_BYTES>().0;
        for (row, position) in (first..first + keys.len() / self.width()).enumerate() {
            let start = row * self.width() + head * self.head_dim;
            for (keys, rows) in keys[start..][..self.head_dim].chunks(LANES).zip(key_rows.chunks_mut(LANES)) {
                for (row, key) in rows.iter_mut().zip(narrow(l, keys)) {
                    row[2 * position..][..2].copy_from_slice(&key.to_le_bytes());
                }
            }
            let slots = value_bytes[2 * position * self.padded_dim()..].as_chunks_mut::<16>().0;
            for (values, slot) in values[start..][..self.head_dim].chunks(LANES).zip(slots) {
                *slot = bytemuck::cast(narrow(l, values));
            }
        }
    }

    /// Zeroes the positions from `first` on.
    pub fn clear_from(self, page: &mut [u8], first: usize) {
        for head in page[self.offset..][..self.bytes()].chunks_exact_mut(self.head_bytes()) {
            let (keys, values) = head.split_at_mut(self.key_bytes());
            for row in keys.chunks_exact_mut(KEY_ROW_BYTES) {
                row[2 * first..].fill(0);
            }
            values[2 * first * self.padded_dim()..].fill(0);
        }
    }

    /// Reads one position back as `[head][dimension]`.
    pub fn read(self, set: InstructionSet, page: &[u8], position: usize, keys: &mut [f32], values: &mut [f32]) {
        let heads = keys.chunks_exact_mut(self.head_dim).zip(values.chunks_exact_mut(self.head_dim));
        with_lanes!(set, |l| for (head, (keys, values)) in heads.enumerate() {
            let l = l.eight();
            let (key_bytes, value_bytes) = self.head(page, head);
            for (keys, rows) in keys.chunks_mut(LANES).zip(key_bytes.as_chunks::<KEY_ROW_BYTES>().0.chunks(LANES)) {
                let mut column = [[0; 2]; LANES];
                column.iter_mut().zip(rows).for_each(|(key, row)| *key = *at(row, 2 * position));
                store_partial(l, l.load_f16(|_| at(column.as_flattened(), 0)), keys);
            }
            let slots = value_bytes[2 * position * self.padded_dim()..].as_chunks().0;
            for (values, slot) in values.chunks_mut(LANES).zip(slots) {
                store_partial(l, l.load_f16(|_| slot), values);
            }
        });
    }
}

/// Clamps to finite values, so that a weight of zero on a neighbour's position always adds exactly nothing.
#[inline(always)]
fn narrow<L: Eight>(l: L, values: &[f32]) -> [u16; LANES] {
    l.to_f16(l.min(l.max(load_padded(l, values), l.splat(-65504.0)), l.splat(65504.0)))
}
