//! The arithmetic of attention on one chunk of pages: scoring keys, weighing, and mixing values.

use super::partial::{merge_totals, merge_values};
use super::plan::Group;
use super::shape::{Attention, CHUNK, Run};
use crate::kernels::lanes::{LANES, Lanes, exp, largest, sum};
use crate::kernels::page::{KEY_ROW_BYTES, PAGE_TOKENS};
use std::array::from_fn;
use std::ops::Range;

/// Queries that share each load of keys or values.
const TILE_QUERIES: usize = 6;

type Weights = [[f32; CHUNK]; TILE_QUERIES];

/// A group's view of its queries and pages.
pub(super) struct Reader<'a, R> {
    pub attention: Attention,
    pub run: &'a R,
    pub group: &'a Group,
    pub queries: &'a [f32],
}

impl<R: Run> Reader<'_, R> {
    #[inline(always)]
    pub fn weigh<L: Lanes>(&self, l: L, chunks: Range<usize>, partials: &mut [f32]) {
        let len = self.attention.partial_len();
        partials.fill(0.0);
        partials.chunks_exact_mut(len).for_each(|partial| partial[len - 2] = f32::NEG_INFINITY);
        let (mut weights, count) = ([[0.0; CHUNK]; TILE_QUERIES], partials.len() / len);
        for base in chunks.map(|chunk| chunk * CHUNK) {
            let mut first = 0;
            while first < count {
                // Each shape keeps up to twelve sums in registers.
                let partials = &mut partials[first * len..];
                first += match count - first {
                    1 => self.tile::<L, 1, 4>(l, base, first, &mut weights, partials),
                    2 | 4 => self.tile::<L, 2, 4>(l, base, first, &mut weights, partials),
                    3 | 5 => self.tile::<L, 3, 4>(l, base, first, &mut weights, partials),
                    _ => self.tile::<L, TILE_QUERIES, 2>(l, base, first, &mut weights, partials),
                };
            }
        }
    }

    /// The keys that will most likely be read after this position's chunk: the next chunk's, or the next head's.
    #[inline(always)]
    fn later_keys(&self, position: usize) -> *const u8 {
        let (section, next) = (self.attention.section, position / PAGE_TOKENS * PAGE_TOKENS + CHUNK);
        let (position, head) = if next < self.group.positions.end {
            (next, self.group.head)
        } else {
            (position % CHUNK, (self.group.head + 1) % section.heads)
        };
        section.head(self.run.page(position / PAGE_TOKENS), head).0.as_ptr()
    }

    #[inline(always)]
    fn head(&self, position: usize) -> (&[u8], &[u8]) {
        self.attention.section.head(self.run.page(position / PAGE_TOKENS), self.group.head)
    }

    /// Merges the chunk that starts at position `base` into `Q` queries, from `first` on, `V` vectors at a time.
    /// Returns `Q`.
    #[inline(always)]
    fn tile<L: Lanes, const Q: usize, const V: usize>(
        &self,
        l: L,
        base: usize,
        first: usize,
        weights: &mut Weights,
        partials: &mut [f32],
    ) -> usize {
        let attention = self.attention;
        let seen: [Range<usize>; Q] = from_fn(|i| {
            let all = attention.visible(self.group.positions.start + (first + i) / attention.sharing());
            all.start.clamp(base, base + CHUNK) - base..all.end.clamp(base, base + CHUNK) - base
        });
        let any = seen[0].start..seen[Q - 1].end;
        if any.is_empty() {
            return Q;
        }
        let paged = any.start / PAGE_TOKENS * PAGE_TOKENS..any.end.next_multiple_of(PAGE_TOKENS);
        self.score::<L, Q, V>(l, base, first, paged.clone(), weights);

        let (len, mut factors) = (attention.partial_len(), [None; Q]);
        for (i, seen) in seen.into_iter().enumerate() {
            if seen.is_empty() {
                weights[i][paged.clone()].fill(0.0);
                continue;
            }
            // A page's unused tail is junk, so it is masked by selection and not by arithmetic.
            weights[i][paged.start..seen.start].fill(f32::NEG_INFINITY);
            weights[i][seen.end..paged.end].fill(f32::NEG_INFINITY);
            let (peak, total) = exponentiate(l, &mut weights[i][paged.clone()]);
            factors[i] = merge_totals(l, &mut partials[i * len..][..len], peak, total);
        }

        let mut dim = 0;
        while dim < len - 2 {
            dim += match len - 2 - dim {
                64.. if Q == 1 => self.mix::<L, Q, 8>(l, base, any.clone(), weights, factors, dim, partials),
                left if left >= V * LANES => self.mix::<L, Q, V>(l, base, any.clone(), weights, factors, dim, partials),
                _ => self.mix::<L, Q, 1>(l, base, any.clone(), weights, factors, dim, partials),
            };
        }
        Q
    }

    #[inline(always)]
    fn score<L: Lanes, const Q: usize, const V: usize>(
        &self,
        l: L,
        base: usize,
        first: usize,
        paged: Range<usize>,
        scores: &mut Weights,
    ) {
        let dim = self.attention.section.head_dim;
        let queries: [&[f32]; Q] = from_fn(|i| &self.queries[self.group.query_at(self.attention, first + i)..][..dim]);
        for start in paged.step_by(V * LANES) {
            let (keys, values) = self.head(base + start);
            assert!(keys.len() == dim * KEY_ROW_BYTES);
            let (mut offset, mut sums) = (2 * (start % PAGE_TOKENS), [[l.splat(0.0); V]; Q]);
            for d in 0..dim {
                // Scoring fetches the values, and mixing the next keys, so that memory is never idle.
                l.prefetch(values.as_ptr().wrapping_add(offset));
                // SAFETY: each query has `dim` values, and the vectors lie in one of the `dim` rows of keys.
                unsafe {
                    add_products(l, from_fn(|i| *queries[i].get_unchecked(d)), keys.as_ptr().add(offset), &mut sums)
                };
                offset += KEY_ROW_BYTES;
            }
            for (scores, sums) in scores.iter_mut().zip(sums) {
                for (scores, sum) in scores[start..start + V * LANES].as_chunks_mut().0.iter_mut().zip(sums) {
                    *scores = l.to_array(l.mul(sum, l.splat(self.attention.scale)));
                }
            }
        }
    }

    /// Sums `V` vectors of dimensions, from `dim` on, over the positions in order. Returns how many dimensions.
    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    fn mix<L: Lanes, const Q: usize, const V: usize>(
        &self,
        l: L,
        base: usize,
        mut positions: Range<usize>,
        weights: &Weights,
        factors: [Option<[f32; 2]>; Q],
        dim: usize,
        partials: &mut [f32],
    ) -> usize {
        let (row_bytes, len) = (2 * self.attention.section.padded_dim(), self.attention.partial_len());
        assert!(2 * dim + 16 * V <= row_bytes && positions.end <= CHUNK);
        let mut sums = [[l.splat(0.0); V]; Q];
        while !positions.is_empty() {
            let end = positions.end.min((positions.start + 1).next_multiple_of(PAGE_TOKENS));
            let (values, later_keys) = (self.head(base + positions.start).1, self.later_keys(base + positions.start));
            assert!(values.len() == PAGE_TOKENS * row_bytes);
            let mut offset = positions.start % PAGE_TOKENS * row_bytes + 2 * dim;
            #[allow(clippy::needless_range_loop, reason = "the position picks from each query's row")]
            for position in positions.start..end {
                for line in 0..V.div_ceil(4) {
                    l.prefetch(later_keys.wrapping_add(offset + 64 * line));
                }
                // SAFETY: the position is in this page, and by the assertions above the vectors are in its row.
                unsafe { add_products(l, from_fn(|i| weights[i][position]), values.as_ptr().add(offset), &mut sums) };
                offset += row_bytes;
            }
            positions.start = end;
        }
        for (i, sums) in sums.into_iter().enumerate() {
            let Some(factors) = factors[i] else { continue };
            for (v, sum) in sums.into_iter().enumerate() {
                merge_values(l, &mut partials[i * len + dim + v * LANES..][..LANES], sum, factors);
            }
        }
        V * LANES
    }
}

/// Adds each of `Q` factors times each of `V` vectors of F16. The smaller set is the one that stays in registers.
///
/// # Safety
/// `halves` must point to `16 * V` readable bytes.
#[inline(always)]
unsafe fn add_products<L: Lanes, const Q: usize, const V: usize>(
    l: L,
    factors: [f32; Q],
    halves: *const u8,
    sums: &mut [[L::Floats; V]; Q],
) {
    // SAFETY: as the caller promises.
    let halves = unsafe { &*halves.cast::<[[u8; 16]; V]>() };
    for index in 0..Q * V {
        let (q, v) = if Q > V { (index / V, index % V) } else { (index % Q, index / Q) };
        sums[q][v] = l.fma(l.splat(factors[q]), l.load_f16(&halves[v]), sums[q][v]);
    }
}

/// Replaces scores with weights relative to the largest. Returns that score and the weights' sum.
#[inline(always)]
fn exponentiate<L: Lanes>(l: L, scores: &mut [f32]) -> (f32, f32) {
    let vectors = scores.as_chunks_mut().0;
    let mut peak = l.splat(f32::NEG_INFINITY);
    for scores in &*vectors {
        peak = l.max(peak, l.load(scores));
    }
    let (peak, mut total) = (largest(l, peak), l.splat(0.0));
    for scores in vectors {
        let weights = exp(l, l.add(l.load(scores), l.splat(-peak)));
        total = l.add(total, weights);
        *scores = l.to_array(weights);
    }
    (peak, sum(l, total))
}
