//! The arithmetic of attention on one chunk of pages: scoring keys, weighing, and mixing values.

use super::partial::{merge_totals, merge_values};
use super::plan::{Group, Task};
use super::shape::{Attention, CHUNK, Run};
use super::vectors::{add_products, exponentiate, prefetch_all};
use crate::kernels::lanes::{LANES, Lanes, at};
use crate::kernels::page::{Head, KEY_BLOCK, KvFormat, PAGE_TOKENS, Section};
use std::array::from_fn;
use std::ops::Range;

/// The most queries in a tile, which share each load of keys or values.
const MOST_TILE_QUERIES: usize = 12;

/// Each query's scores in a chunk, and then its weights.
#[repr(align(64))]
pub(super) struct Weights([[f32; CHUNK]; MOST_TILE_QUERIES]);

impl Default for Weights {
    fn default() -> Self {
        Self([[0.0; CHUNK]; MOST_TILE_QUERIES])
    }
}

/// A group's view of its pages, which hold codes with scales or else F16.
pub(super) struct Reader<'a, R, const HAS_CODES: bool> {
    pub attention: Attention,
    pub run: &'a R,
    pub group: &'a Group,
}

/// Some of a group's queries, and the chunk that they are about to read.
struct Tile<'a> {
    /// The chunk's first position.
    base: usize,
    /// The first query's index in the group.
    first: usize,
    /// `[dimension][query]`
    queries: &'a [f32],
    weights: &'a mut Weights,
    partials: &'a mut [f32],
}

/// How a task's queries are cut into tiles. A tile's sums take three quarters of the registers at most.
#[inline(always)]
fn tiles<L: Lanes>(count: usize) -> impl Iterator<Item = Range<usize>> {
    let mut first = 0;
    std::iter::from_fn(move || {
        let len = match count - first {
            0 => return None,
            1 => 1,
            2 | 4 => 2,
            3 | 5 => 3,
            MOST_TILE_QUERIES.. if L::IS_ROOMY => MOST_TILE_QUERIES,
            _ => 6,
        };
        first += len;
        Some(first - len..first)
    })
}

impl<R: Run, const HAS_CODES: bool> Reader<'_, R, HAS_CODES> {
    const FORMAT: KvFormat = if HAS_CODES { KvFormat::Q8 } else { KvFormat::F16 };
    const CELL_BYTES: usize = Self::FORMAT.cell_bytes();

    /// Fills a task's `partials`. `tiled` is room for a copy of its queries, and `weights` may hold anything.
    #[inline(always)]
    pub fn weigh<L: Lanes>(
        &self,
        l: L,
        task: &Task,
        queries: &[f32],
        tiled: &mut [f32],
        weights: &mut Weights,
        partials: &mut [f32],
    ) {
        let len = self.attention.partial_len();
        let dim = self.attention.section.head_dim;
        let count = task.queries.len();
        partials.fill(0.0);
        for partial in partials.chunks_exact_mut(len) {
            partial[len - 2] = f32::NEG_INFINITY;
        }
        for members in tiles::<L>(count) {
            for (column, member) in members.clone().enumerate() {
                let query = &queries[self.group.query_at(self.attention, task.queries.start + member)..][..dim];
                for (row, &value) in tiled[members.start * dim..].chunks_exact_mut(members.len()).zip(query) {
                    row[column] = value;
                }
            }
        }

        for chunk in task.chunks.clone() {
            for members in tiles::<L>(count) {
                let tile = Tile {
                    base: chunk * CHUNK,
                    first: task.queries.start + members.start,
                    queries: &tiled[members.start * dim..members.end * dim],
                    weights,
                    partials: &mut partials[members.start * len..members.end * len],
                };
                match members.len() {
                    1 => self.read::<L, 1, 4>(l, tile),
                    2 => self.read::<L, 2, 4>(l, tile),
                    3 => self.read::<L, 3, 4>(l, tile),
                    MOST_TILE_QUERIES if L::IS_ROOMY => self.read::<L, MOST_TILE_QUERIES, 2>(l, tile),
                    _ if L::IS_ROOMY => self.read::<L, 6, 4>(l, tile),
                    _ => self.read::<L, 6, 2>(l, tile),
                }
            }
        }
    }

    /// What will most likely be read after this position's chunk: the next chunk, or the next head.
    #[inline(always)]
    fn later_head(&self, position: usize) -> Head<&[u8]> {
        let next = position / PAGE_TOKENS * PAGE_TOKENS + CHUNK;
        if next < self.group.positions.end {
            self.head(next, self.group.head)
        } else {
            self.head(position % CHUNK, (self.group.head + 1) % self.attention.section.heads)
        }
    }

    #[inline(always)]
    fn head(&self, position: usize, head: usize) -> Head<&[u8]> {
        // With the format a constant, so is much of the layout.
        Section { format: Self::FORMAT, ..self.attention.section }.head(self.run.page(position / PAGE_TOKENS), head)
    }

    /// Merges a chunk into the partials of a tile of `Q` queries, up to `V` vectors at a time.
    #[inline(always)]
    fn read<L: Lanes, const Q: usize, const V: usize>(&self, l: L, mut tile: Tile) {
        let attention = self.attention;
        let base = tile.base;
        let seen: [Range<usize>; Q] = from_fn(|i| {
            let all = attention.visible(self.group.positions.start + (tile.first + i) / attention.sharing());
            all.start.clamp(base, base + CHUNK) - base..all.end.clamp(base, base + CHUNK) - base
        });
        let any = seen[0].start..seen[Q - 1].end;
        if any.is_empty() {
            return;
        }
        let paged = any.start / PAGE_TOKENS * PAGE_TOKENS..any.end.next_multiple_of(PAGE_TOKENS);
        if V * L::WIDTH <= PAGE_TOKENS {
            self.score::<L, Q, V>(l, &mut tile, paged.clone());
        } else {
            self.score::<L, Q, 2>(l, &mut tile, paged.clone());
        }

        let len = attention.partial_len();
        let mut factors = [None; Q];
        for (i, (seen, weights)) in seen.into_iter().zip(&mut tile.weights.0).enumerate() {
            if seen.is_empty() {
                weights[paged.clone()].fill(0.0);
                continue;
            }
            // A page's unused tail is junk, so it is masked by selection and not by arithmetic.
            weights[paged.start..seen.start].fill(f32::NEG_INFINITY);
            weights[seen.end..paged.end].fill(f32::NEG_INFINITY);
            let (peak, total) = exponentiate(l, &mut weights[paged.clone()]);
            factors[i] = merge_totals(l, &mut tile.partials[i * len..][..len], peak, total);
        }

        if HAS_CODES {
            self.scale_weights(l, &mut tile.weights.0[..Q], base, paged);
        }

        let Range { start: mut dim, end } = self.group.dims;
        while dim < end {
            dim += match (end - dim) / L::WIDTH {
                8.. if Q == 1 => self.mix::<L, Q, 8>(l, &mut tile, any.clone(), factors, dim),
                vectors if vectors >= V => self.mix::<L, Q, V>(l, &mut tile, any.clone(), factors, dim),
                2.. if L::IS_ROOMY => self.mix::<L, Q, 2>(l, &mut tile, any.clone(), factors, dim),
                _ => self.mix::<L::Eight, Q, 1>(l.eight(), &mut tile, any.clone(), factors, dim),
            };
        }
    }

    #[inline(always)]
    fn score<L: Lanes, const Q: usize, const V: usize>(&self, l: L, tile: &mut Tile, paged: Range<usize>) {
        let queries = tile.queries.as_chunks::<Q>().0;
        let row_bytes = PAGE_TOKENS * Self::CELL_BYTES;
        let block_dims = if HAS_CODES { KEY_BLOCK } else { queries.len() };
        assert!(PAGE_TOKENS.is_multiple_of(V * L::WIDTH));
        for start in paged.step_by(V * L::WIDTH) {
            let head = self.head(tile.base + start, self.group.head);
            assert!(head.keys.len() == queries.len() * row_bytes);
            prefetch_all(l, head.value_scales);
            let mut offset = start % PAGE_TOKENS * Self::CELL_BYTES;
            for (block, queries) in queries.chunks(block_dims).enumerate() {
                let mut sums = [[l.splat(0.0); V]; Q];
                for factors in queries {
                    // Scoring fetches the values, and mixing the next keys, so that memory is never idle.
                    l.prefetch_for_later(head.values.as_ptr().wrapping_add(offset));
                    // SAFETY: by the assertions above, the vectors lie in this dimension's row of keys.
                    unsafe {
                        add_products::<L, HAS_CODES, Q, V>(l, |i| factors[i], head.keys.as_ptr().add(offset), &mut sums)
                    };
                    offset += row_bytes;
                }
                for v in 0..V {
                    let first = start + v * L::WIDTH;
                    let mut scale = l.splat(self.attention.scale);
                    if HAS_CODES {
                        let scales = &head.key_scales[2 * (block * PAGE_TOKENS + first % PAGE_TOKENS)..];
                        scale = l.mul(scale, l.load_f16(|eight| at(scales, 2 * LANES * eight)));
                    }
                    for (scores, sums) in tile.weights.0.iter_mut().zip(&sums) {
                        let scores = &mut scores[first..];
                        let total = if HAS_CODES && block > 0 {
                            l.fma(sums[v], scale, l.load(scores))
                        } else {
                            l.mul(sums[v], scale)
                        };
                        l.store(total, scores);
                    }
                }
            }
        }
    }

    /// Gives each weight its value's scale, so that mixing needs only the codes. Junk scales spoil only unread weights.
    #[inline(always)]
    fn scale_weights<L: Lanes>(&self, l: L, weights: &mut [[f32; CHUNK]], base: usize, paged: Range<usize>) {
        for page in paged.step_by(PAGE_TOKENS) {
            let all_scales = self.head(base + page, self.group.head).value_scales;
            for first in (0..PAGE_TOKENS).step_by(L::WIDTH) {
                let scales = l.load_f32(|eight| at(all_scales, 4 * (first + LANES * eight)));
                for weights in &mut *weights {
                    let weights = &mut weights[page + first..];
                    l.store(l.mul(l.load(weights), scales), weights);
                }
            }
        }
    }

    /// Sums `V` vectors of dimensions, from `dim` on, over the positions in order. Returns how many dimensions.
    #[inline(always)]
    fn mix<L: Lanes, const Q: usize, const V: usize>(
        &self,
        l: L,
        tile: &mut Tile,
        mut positions: Range<usize>,
        factors: [Option<[f32; 2]>; Q],
        dim: usize,
    ) -> usize {
        let row_bytes = Self::CELL_BYTES * self.attention.section.padded_dim();
        let read_bytes = Self::CELL_BYTES * V * L::WIDTH;
        assert!(Self::CELL_BYTES * dim + read_bytes <= row_bytes && positions.end <= CHUNK);
        let weights = &tile.weights.0;
        let mut sums = [[l.splat(0.0); V]; Q];
        while !positions.is_empty() {
            let end = positions.end.min((positions.start + 1).next_multiple_of(PAGE_TOKENS));
            let values = self.head(tile.base + positions.start, self.group.head).values;
            let later = self.later_head(tile.base + positions.start);
            prefetch_all(l, later.key_scales);
            assert!(values.len() == PAGE_TOKENS * row_bytes);
            let mut offset = positions.start % PAGE_TOKENS * row_bytes + Self::CELL_BYTES * dim;
            // The values are read in strides, but memory gives the keys sooner when they are asked for in order.
            let mut key_offset = Self::CELL_BYTES * PAGE_TOKENS * dim + positions.start % PAGE_TOKENS * read_bytes;
            #[allow(clippy::needless_range_loop, reason = "the position picks from each query's row")]
            for position in positions.start..end {
                for line in 0..read_bytes.div_ceil(64) {
                    l.prefetch_for_later(later.keys.as_ptr().wrapping_add(key_offset + 64 * line));
                }
                // SAFETY: the position is in this page, and by the assertions above the vectors are in its row.
                unsafe {
                    add_products::<L, HAS_CODES, Q, V>(
                        l,
                        |i| weights[i][position],
                        values.as_ptr().add(offset),
                        &mut sums,
                    )
                };
                offset += row_bytes;
                key_offset += read_bytes;
            }
            positions.start = end;
        }
        let len = self.attention.partial_len();
        for (i, sums) in sums.into_iter().enumerate() {
            let Some(factors) = factors[i] else { continue };
            for (v, sum) in sums.into_iter().enumerate() {
                merge_values(l, &mut tile.partials[i * len + dim + v * L::WIDTH..], sum, factors);
            }
        }
        V * L::WIDTH
    }
}
