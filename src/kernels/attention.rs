//! Causal attention, read only from pages.
//!
//! Positions are cut into chunks at fixed absolute places. Each chunk is weighed on its own, and the chunks are then
//! merged in order, so it makes no difference whether one thread or several took them. Queries that share a K/V head
//! are scored several at a time; a position that one of them can't see gets a weight of exactly zero.

use super::InstructionSet;
use super::lanes::{LANES, Lanes, at, exp, exp_of, largest, load_padded, store_partial, sum};
use super::page::{KEY_ROW_BYTES, PAGE_TOKENS, Section};
use super::pool::{Disjoint, Pool};
use std::array::from_fn;
use std::ops::Range;

const CHUNK: usize = 256;
/// Queries that read a chunk while it is in cache.
const GROUP_QUERIES: usize = 48;
/// Queries that share each load of keys or values.
const TILE_QUERIES: usize = 6;

type Weights = [[f32; CHUNK]; TILE_QUERIES];

#[derive(Clone, Copy)]
pub struct Attention {
    pub section: Section,
    pub query_heads: usize,
    pub scale: f32,
    /// How many positions a query sees, its own included.
    pub window: usize,
}

/// Consecutive rows of one sequence.
pub trait Run: Sync {
    fn positions(&self) -> Range<usize>;
    fn page(&self, index: usize) -> &[u8];
}

/// Rows of one run, for all query heads of one K/V head.
struct Group {
    run: usize,
    head: usize,
    first_row: usize,
    positions: Range<usize>,
    tasks: Range<usize>,
}

struct Task {
    group: usize,
    chunks: Range<usize>,
    /// Its place in `partials`.
    partials: Range<usize>,
}

#[derive(Default)]
pub struct Scratch {
    groups: Vec<Group>,
    tasks: Vec<Task>,
    /// For each task and query: the weighted values, then the largest score and the sum of weights.
    partials: Vec<f32>,
}

impl Attention {
    /// `queries` and `out` are `[row][query head][dimension]`, with the rows of `runs` one after another.
    pub fn apply<R: Run>(
        self,
        set: InstructionSet,
        pool: &mut Pool,
        scratch: &mut Scratch,
        runs: impl Fn(usize) -> Option<R> + Sync,
        queries: &[f32],
        out: &mut [f32],
    ) {
        self.plan(scratch, (0..).map_while(&runs).map(|run| run.positions()));
        let Scratch { groups, tasks, partials } = scratch;
        let shared = Disjoint::new(partials);
        pool.run(tasks.len(), 1, |indices| {
            for task in &tasks[indices] {
                let group = &groups[task.group];
                let run = runs(group.run).expect("the run was planned");
                // SAFETY: tasks have separate places, and each goes to one thread.
                let partials = unsafe { shared.slice(task.partials.clone()) };
                let reader = Reader { attention: self, run: &run, group, queries };
                with_lanes!(set, |l| reader.weigh(l, task.chunks.clone(), partials));
            }
        });

        let out = Disjoint::new(out);
        let grain = if queries.len() > 16 * 1024 { 1 } else { groups.len() };
        pool.run(groups.len(), grain, |indices| {
            for group in &groups[indices] {
                let tasks = &tasks[group.tasks.clone()];
                // SAFETY: a group's tasks lie side by side, and each group goes to one thread.
                let partials = unsafe { shared.slice(tasks[0].partials.start..tasks[tasks.len() - 1].partials.end) };
                with_lanes!(set, |l| self.finish(l, group, partials, &out));
            }
        });
    }

    fn sharing(self) -> usize {
        self.query_heads / self.section.heads
    }

    fn partial_len(self) -> usize {
        self.section.padded_dim() + 2
    }

    fn visible(self, position: usize) -> Range<usize> {
        (position + 1).saturating_sub(self.window)..position + 1
    }

    /// Where query `index` of a group starts in `queries` and in `out`.
    fn query_at(self, group: &Group, index: usize) -> usize {
        let (row, head) =
            (group.first_row + index / self.sharing(), group.head * self.sharing() + index % self.sharing());
        (row * self.query_heads + head) * self.section.head_dim
    }

    /// A long run has enough groups to keep the threads busy. A short one is also split by chunk.
    fn plan(self, scratch: &mut Scratch, runs: impl Iterator<Item = Range<usize>>) {
        scratch.groups.clear();
        scratch.tasks.clear();
        let group_rows = GROUP_QUERIES.div_ceil(self.sharing());
        let (mut run_row, mut used) = (0, 0);
        for (run, all) in runs.enumerate() {
            for head in 0..self.section.heads {
                for start in all.clone().step_by(group_rows) {
                    let positions = start..all.end.min(start + group_rows);
                    let chunks = self.visible(start).start / CHUNK..positions.end.div_ceil(CHUNK);
                    let step = if all.len() <= group_rows { 1 } else { chunks.len() };
                    let first_task = scratch.tasks.len();
                    for first in chunks.step_by(step) {
                        let partials = used..used + positions.len() * self.sharing() * self.partial_len();
                        used = partials.end;
                        scratch.tasks.push(Task { group: scratch.groups.len(), chunks: first..first + step, partials });
                    }
                    let (first_row, tasks) = (run_row + start - all.start, first_task..scratch.tasks.len());
                    scratch.groups.push(Group { run, head, first_row, positions, tasks });
                }
            }
            run_row += all.len();
        }
        if scratch.partials.len() < used {
            scratch.partials.resize(used, 0.0);
        }
    }

    #[inline(always)]
    fn finish<L: Lanes>(self, l: L, group: &Group, partials: &mut [f32], out: &Disjoint<f32>) {
        let (len, dim) = (self.partial_len(), self.section.head_dim);
        let (merged, later) = partials.split_at_mut(partials.len() / group.tasks.len());
        for later in later.chunks_exact(merged.len()) {
            for (merged, later) in merged.chunks_exact_mut(len).zip(later.chunks_exact(len)) {
                if let Some(factors) = merge_totals(l, merged, later[len - 2], later[len - 1]) {
                    for start in (0..len - 2).step_by(LANES) {
                        merge_values(l, &mut merged[start..], l.load(at(later, start)), factors);
                    }
                }
            }
        }
        for (index, merged) in merged.chunks_exact(len).enumerate() {
            let start = self.query_at(group, index);
            // SAFETY: a query belongs to one group.
            let out = unsafe { out.slice(start..start + dim) };
            let inverse = 1.0 / merged[len - 1];
            out.iter_mut().zip(merged).for_each(|(out, value)| *out = value * inverse);
        }
    }
}

/// Adds a chunk's largest score and total weight to `partial`, and gives the factors for the old and the new values.
#[inline(always)]
fn merge_totals<L: Lanes>(l: L, partial: &mut [f32], peak: f32, total: f32) -> Option<[f32; 2]> {
    if total == 0.0 {
        return None;
    }
    let [old_peak, old_total] = partial.last_chunk_mut().expect("a partial ends in its totals");
    let new_peak = old_peak.max(peak);
    let factors = [exp_of(l, *old_peak - new_peak), exp_of(l, peak - new_peak)];
    (*old_peak, *old_total) = (new_peak, *old_total * factors[0] + total * factors[1]);
    Some(factors)
}

#[inline(always)]
fn merge_values<L: Lanes>(l: L, old: &mut [f32], new: L::Floats, factors: [f32; 2]) {
    let kept = l.mul(load_padded(l, old), l.splat(factors[0]));
    store_partial(l, l.fma(new, l.splat(factors[1]), kept), old);
}

/// A group's view of its queries and pages.
struct Reader<'a, R> {
    attention: Attention,
    run: &'a R,
    group: &'a Group,
    queries: &'a [f32],
}

impl<R: Run> Reader<'_, R> {
    #[inline(always)]
    fn weigh<L: Lanes>(&self, l: L, chunks: Range<usize>, partials: &mut [f32]) {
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

    /// Merges the chunk that starts at position `base` into `Q` queries, from `first` on, `V` vectors at a time. Returns `Q`.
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
        let queries: [&[f32]; Q] = from_fn(|i| &self.queries[self.attention.query_at(self.group, first + i)..][..dim]);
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

/// Turns scores into weights relative to the largest. Returns that score and the weights' sum.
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
