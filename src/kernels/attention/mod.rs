//! Causal attention, read only from pages.
//!
//! Positions are cut into chunks at fixed absolute places. Each chunk is weighed on its own, and the chunks are then
//! merged in order, so it makes no difference whether one thread or several took them. Queries that share a K/V head
//! are scored several at a time; a position that one of them can't see gets a weight of exactly zero.

mod partial;
mod plan;
mod reader;
mod shape;
mod vectors;

pub use plan::Scratch;
pub use shape::{Attention, CHUNK, Queries, Run};

use super::InstructionSet;
use super::lanes::{Eight, LANES, Lanes};
use super::page::KvFormat;
use super::pool::{Disjoint, Pool};
use partial::{merge_totals, merge_values};
use plan::Group;
use reader::{Reader, Weights};
use std::sync::atomic::Ordering::AcqRel;

impl Attention {
    /// `out` has the shape of the queries.
    pub fn apply<R: Run>(
        self,
        set: InstructionSet,
        pool: &mut Pool,
        scratch: &mut Scratch,
        runs: impl Fn(usize) -> Option<R> + Sync,
        queries: Queries,
        out: &mut [f32],
    ) {
        scratch.plan(self, (0..).map_while(&runs).map(|run| run.positions()), pool.threads());
        let Scratch { groups, tasks, partials, tiled_queries } = scratch;
        let partials = Disjoint::new(partials);
        let tiled_queries = Disjoint::new(tiled_queries);
        let out = Disjoint::new(out);
        pool.run(tasks.len(), 1, |indices| {
            let mut weights = Weights::default();
            for task in &tasks[indices] {
                let group = &groups[task.group];
                let run = runs(group.run).expect("the run was planned");
                // SAFETY: tasks have separate places, and each goes to one thread.
                let [own, tiled] = [&partials, &tiled_queries].map(|all| unsafe { all.slice(task.partials.clone()) });
                match self.section.format {
                    KvFormat::F16 => {
                        let reader = Reader::<R, false> { attention: self, run: &run, group };
                        with_lanes!(set, |l| reader.weigh(l, task, queries.rows, tiled, &mut weights, own));
                    }
                    KvFormat::Q8 => {
                        let reader = Reader::<R, true> { attention: self, run: &run, group };
                        with_lanes!(set, |l| reader.weigh(l, task, queries.rows, tiled, &mut weights, own));
                    }
                }

                if group.unfinished.fetch_sub(1, AcqRel) == 1 {
                    // SAFETY: all of the group's tasks are done, and only this thread saw the last one end.
                    unsafe {
                        let all = partials.slice(group.partials.clone());
                        with_lanes!(set, |l| self.merge(l.eight(), group, all, queries.sinks, &out));
                    }
                }
            }
        });
    }

    /// Merges the partials of a group's tasks in order, and writes each query's output.
    ///
    /// # Safety
    /// No other thread may merge this group.
    #[inline(always)]
    unsafe fn merge<L: Eight>(
        self,
        l: L,
        group: &Group,
        partials: &mut [f32],
        sinks: Option<&[f32]>,
        out: &Disjoint<f32>,
    ) {
        let (len, dim) = (self.partial_len(), self.section.head_dim);
        let (merged, later) = partials.split_at_mut(group.queries * len);
        for later in later.chunks_exact(merged.len()) {
            for (merged, later) in merged.chunks_exact_mut(len).zip(later.chunks_exact(len)) {
                if let Some(factors) = merge_totals(l, merged, later[len - 2], later[len - 1]) {
                    for start in group.dims.clone().step_by(LANES) {
                        merge_values(l, &mut merged[start..], l.load(&later[start..]), factors);
                    }
                }
            }
        }
        for (index, merged) in merged.chunks_exact_mut(len).enumerate() {
            let start = group.query_at(self, index);
            // SAFETY: a dimension of a query belongs to one group.
            let out = unsafe { out.slice(start + group.dims.start..start + group.dims.end.min(dim)) };
            let with_sink = sinks.and_then(|sinks| merge_totals(l, merged, sinks[group.query_head(self, index)], 1.0));
            let inverse = with_sink.map_or(1.0, |[kept, _]| kept) / merged[len - 1];
            for (out, value) in out.iter_mut().zip(&merged[group.dims.start..]) {
                *out = value * inverse;
            }
        }
    }
}
