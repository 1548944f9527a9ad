//! How one call of attention is split among threads. The split changes no result.

use super::shape::{Attention, CHUNK};
use std::ops::Range;

/// Queries that read a chunk while it is in cache.
const GROUP_QUERIES: usize = 48;

/// Rows of one run, for all query heads of one K/V head.
pub struct Group {
    pub run: usize,
    pub head: usize,
    pub first_row: usize,
    pub positions: Range<usize>,
    pub tasks: Range<usize>,
}

pub struct Task {
    pub group: usize,
    pub chunks: Range<usize>,
    /// Its place in `partials`.
    pub partials: Range<usize>,
}

#[derive(Default)]
pub struct Scratch {
    pub(super) groups: Vec<Group>,
    pub(super) tasks: Vec<Task>,
    /// For each task and query: the weighted values, then the largest score and the sum of weights.
    pub(super) partials: Vec<f32>,
}

impl Attention {
    /// Where query `index` of a group starts in `queries` and in `out`.
    pub(super) fn query_at(self, group: &Group, index: usize) -> usize {
        let (row, head) =
            (group.first_row + index / self.sharing(), group.head * self.sharing() + index % self.sharing());
        (row * self.query_heads + head) * self.section.head_dim
    }

    /// A long run has enough groups to keep the threads busy. A short one is also split by chunk.
    pub(super) fn plan(self, scratch: &mut Scratch, runs: impl Iterator<Item = Range<usize>>) {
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
}
