//! Causal attention, read only from pages.
//!
//! Positions are cut into chunks at fixed absolute places. Each chunk is weighed on its own, and the chunks are then
//! merged in order, so it makes no difference whether one thread or several took them. Queries that share a K/V head
//! are scored several at a time; a position that one of them can't see gets a weight of exactly zero.

mod reader;

use super::InstructionSet;
use super::lanes::{LANES, Lanes, at, exp_of, load_padded, store_partial};
use super::page::Section;
use super::pool::{Disjoint, Pool};
use reader::Reader;
use std::ops::Range;

const CHUNK: usize = 256;
/// Queries that read a chunk while it is in cache.
const GROUP_QUERIES: usize = 48;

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
