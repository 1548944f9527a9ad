//! How one call of attention is split among threads. The split changes no result.

use super::shape::{Attention, CHUNK};
use std::ops::Range;

/// Queries that read a chunk while it is in cache.
const GROUP_QUERIES: usize = 48;

/// The plan of one call and the room for its partials, kept between calls.
#[derive(Default)]
pub struct Scratch {
    pub(super) groups: Vec<Group>,
    pub(super) tasks: Vec<Task>,
    /// One partial for each task and query.
    pub(super) partials: Vec<f32>,
    /// Room for each task's copy of its queries, in the same places.
    pub(super) tiled_queries: Vec<f32>,
}

/// Rows of one run, for all query heads of one K/V head.
pub struct Group {
    pub run: usize,
    pub head: usize,
    first_row: usize,
    pub positions: Range<usize>,
    pub tasks: Range<usize>,
}

/// The chunks of a group that one thread weighs.
pub struct Task {
    pub group: usize,
    pub chunks: Range<usize>,
    /// Its place in [`Scratch::partials`].
    pub partials: Range<usize>,
}

impl Scratch {
    /// A long run has enough groups to keep the threads busy. A short one is also split by chunk.
    pub(super) fn plan(&mut self, attention: Attention, runs: impl Iterator<Item = Range<usize>>) {
        self.groups.clear();
        self.tasks.clear();
        let group_rows = GROUP_QUERIES.div_ceil(attention.sharing());
        let mut run_first_row = 0;
        for (run, all) in runs.enumerate() {
            let is_short = all.len() <= group_rows;
            for head in 0..attention.section.heads {
                for start in all.clone().step_by(group_rows) {
                    let positions = start..all.end.min(start + group_rows);
                    let chunks = attention.visible(start).start / CHUNK..positions.end.div_ceil(CHUNK);
                    let task_chunks = if is_short { 1 } else { chunks.len() };
                    let task_floats = positions.len() * attention.sharing() * attention.partial_len();
                    let tasks = self.push_tasks(chunks, task_chunks, task_floats);
                    let first_row = run_first_row + start - all.start;
                    self.groups.push(Group { run, head, first_row, positions, tasks });
                }
            }
            run_first_row += all.len();
        }
        if self.partials.len() < self.used_floats() {
            self.partials.resize(self.used_floats(), 0.0);
            self.tiled_queries.resize(self.used_floats(), 0.0);
        }
    }

    /// Adds the tasks of the group that comes next, and gives their indices.
    fn push_tasks(&mut self, chunks: Range<usize>, task_chunks: usize, task_floats: usize) -> Range<usize> {
        let first_task = self.tasks.len();
        for first in chunks.step_by(task_chunks) {
            let start = self.used_floats();
            self.tasks.push(Task {
                group: self.groups.len(),
                chunks: first..first + task_chunks,
                partials: start..start + task_floats,
            });
        }
        first_task..self.tasks.len()
    }

    fn used_floats(&self) -> usize {
        self.tasks.last().map_or(0, |task| task.partials.end)
    }
}

impl Group {
    /// Where the group's query `index` starts in the queries and in the output.
    #[inline]
    pub fn query_at(&self, attention: Attention, index: usize) -> usize {
        let sharing = attention.sharing();
        let row = self.first_row + index / sharing;
        let head = self.head * sharing + index % sharing;
        (row * attention.query_heads + head) * attention.section.head_dim
    }
}
