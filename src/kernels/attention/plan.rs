//! How one call of attention is split among threads. The split changes no result.

use super::shape::{Attention, CHUNK};
use crate::kernels::lanes::{LANES, MOST_EIGHTS};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;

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
    /// The dimensions of the values that it mixes.
    pub dims: Range<usize>,
    first_row: usize,
    pub positions: Range<usize>,
    pub queries: usize,
    /// Its tasks' place in [`Scratch::partials`], which is `[stretch of chunks][query]`.
    pub partials: Range<usize>,
    /// How many of its tasks aren't done.
    pub unfinished: AtomicUsize,
}

/// The chunks and the queries of a group that one thread weighs.
pub struct Task {
    pub group: usize,
    pub chunks: Range<usize>,
    pub queries: Range<usize>,
    /// Its place in [`Scratch::partials`].
    pub partials: Range<usize>,
}

/// Into how many parts a head's work on one chunk is cut.
#[derive(Clone, Copy)]
struct Parts {
    of_queries: usize,
    of_dims: usize,
}

impl Scratch {
    /// A long run has many groups, and a short one is also split by chunk. Where a thread would still have nothing to
    /// do, queries that read the same K/V are parted, and then the dimensions of their values.
    pub(super) fn plan(
        &mut self,
        attention: Attention,
        runs: impl Iterator<Item = Range<usize>> + Clone,
        threads: usize,
    ) {
        let mut parts = Parts { of_queries: 1, of_dims: 1 };
        self.plan_in_parts(attention, runs.clone(), parts);
        if (1..threads).contains(&self.tasks.len()) {
            parts.of_queries = threads.div_ceil(self.tasks.len());
            self.plan_in_parts(attention, runs.clone(), parts);
        }
        // Each of these parts scores all keys again, so there must be a thread for every one.
        if (1..=threads / 2).contains(&self.tasks.len()) {
            parts.of_dims = threads / self.tasks.len();
            self.plan_in_parts(attention, runs, parts);
        }
        if self.partials.len() < self.used_floats() {
            self.partials.resize(self.used_floats(), 0.0);
            self.tiled_queries.resize(self.used_floats(), 0.0);
        }
    }

    fn plan_in_parts(&mut self, attention: Attention, runs: impl Iterator<Item = Range<usize>>, parts: Parts) {
        self.groups.clear();
        self.tasks.clear();
        let group_rows = GROUP_QUERIES.div_ceil(attention.sharing());
        let mut run_first_row = 0;
        for (run, all) in runs.enumerate() {
            let is_short = all.len() <= group_rows;
            for (head, dims) in heads_and_dims(attention, parts.of_dims) {
                for start in all.clone().step_by(group_rows) {
                    let positions = start..all.end.min(start + group_rows);
                    let queries = positions.len() * attention.sharing();
                    let chunks = attention.visible(start).start / CHUNK..positions.end.div_ceil(CHUNK);
                    let task_chunks = if is_short { 1 } else { chunks.len() };
                    let first_task = self.tasks.len();
                    let first_float = self.used_floats();
                    for first in chunks.step_by(task_chunks) {
                        self.push_tasks(attention, first..first + task_chunks, queries, parts.of_queries.min(queries));
                    }
                    self.groups.push(Group {
                        run,
                        head,
                        dims: dims.clone(),
                        first_row: run_first_row + start - all.start,
                        positions,
                        queries,
                        partials: first_float..self.used_floats(),
                        unfinished: AtomicUsize::new(self.tasks.len() - first_task),
                    });
                }
            }
            run_first_row += all.len();
        }
    }

    /// Adds the tasks for some chunks of the group that comes next.
    fn push_tasks(&mut self, attention: Attention, chunks: Range<usize>, all_queries: usize, parts: usize) {
        for part in 0..parts {
            let queries = all_queries * part / parts..all_queries * (part + 1) / parts;
            let partials = self.used_floats()..self.used_floats() + queries.len() * attention.partial_len();
            self.tasks.push(Task { group: self.groups.len(), chunks: chunks.clone(), queries, partials });
        }
    }

    fn used_floats(&self) -> usize {
        self.tasks.last().map_or(0, |task| task.partials.end)
    }
}

/// Each K/V head with each of up to `parts` stretches of its dimensions.
fn heads_and_dims(attention: Attention, parts: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let all = attention.section.padded_dim();
    let len = all.div_ceil(parts).next_multiple_of(MOST_EIGHTS * LANES);
    let stretches = (0..all).step_by(len).map(move |start| start..all.min(start + len));
    (0..attention.section.heads).flat_map(move |head| stretches.clone().map(move |dims| (head, dims)))
}

impl Group {
    /// Where the group's query `index` starts in the queries and in the output.
    #[inline]
    pub fn query_at(&self, attention: Attention, index: usize) -> usize {
        let row = self.first_row + index / attention.sharing();
        (row * attention.query_heads + self.query_head(attention, index)) * attention.section.head_dim
    }

    #[inline]
    pub fn query_head(&self, attention: Attention, index: usize) -> usize {
        self.head * attention.sharing() + index % attention.sharing()
    }
}
