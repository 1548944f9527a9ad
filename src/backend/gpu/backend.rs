//! A model on a GPU. Its operations only add to the pass's plan, and `finish` carries that out.

use super::memory::Memory;
use super::plan::{Change, Planner, Rows};
use super::room::{Demand, Room};
use super::watchdog::Watchdog;
use super::weights::GpuWeights;
use super::workspace::Workspace;
use crate::backend::{
    Activation, Attention, Backend, Experts, Layout, MatrixId, Recurrence, RopeId, Section, VectorId,
};
use crate::error::Result;
use crate::step::{Slot, Slots, Span};
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub struct Gpu {
    planner: Planner,
    memory: Memory,
    workspace: Workspace,
    watchdog: Watchdog,
    /// The multiplications in the pass that has begun.
    pass_work: f64,
}

impl Gpu {
    /// `forward` is what every pass will do. It is planned once here for one row, and not run, to learn which shaders
    /// and how much room passes need.
    pub fn new(
        weights: &Arc<GpuWeights>,
        layout: &Arc<Layout>,
        demand: Demand,
        forward: impl FnOnce(&mut Self, &[Span]) -> Result<Option<Rows>>,
    ) -> Result<Self> {
        let device = &weights.device;
        let planner = Planner::new(weights.clone(), layout.clone());
        let mut gpu = Self {
            memory: Memory::new(device, layout.clone(), demand.context)?,
            workspace: Workspace::new(weights, &planner.room, [])?,
            watchdog: Watchdog::new(planner.work),
            pass_work: 0.0,
            planner,
        };
        let one_row = [Span { tokens: &[0], start: 0, pages: &[Slot(0)], state: None, wanted: 1 }];
        gpu.begin(&one_row)?;
        let result = forward(&mut gpu, &one_row)?;

        let needs = gpu.planner.needs(result.as_ref());
        let mut shaders: HashSet<_> = gpu.planner.program.dispatches.iter().map(|dispatch| dispatch.shader).collect();
        if weights.abilities.tiles {
            shaders.extend(shaders.clone().into_iter().filter_map(|shader| shader.for_many_rows()));
        }
        gpu.planner.room = Room::new(needs, demand, device.limits().buffer_bytes, device.free_bytes())?;
        gpu.workspace = Workspace::new(weights, &gpu.planner.room, shaders)?;
        gpu.watchdog = Watchdog::new(gpu.planner.work);
        gpu.end();
        Ok(gpu)
    }
}

impl Backend for Gpu {
    type Rows = Rows;

    fn slots(&mut self) -> &mut dyn Slots {
        &mut self.memory
    }

    fn fitting_rows(&self, spans: &[Span]) -> usize {
        self.planner.room.fitting_rows(spans).min(self.watchdog.fitting_rows(spans))
    }

    fn begin(&mut self, spans: &[Span]) -> Result<()> {
        self.planner.begin(spans);
        self.pass_work = self.watchdog.of_pass(spans);
        Ok(())
    }

    /// The program holds on to the shelves' buffers, which must be free to go when a pool grows.
    fn end(&mut self) {
        self.planner.program.clear();
    }

    fn embed(&mut self, _: &[Span], table: MatrixId) -> Result<Rows> {
        self.planner.embed(table)
    }

    fn project<const N: usize>(&mut self, x: &Rows, matrices: [MatrixId; N]) -> Result<[Rows; N]> {
        self.planner.project(x, matrices)
    }

    fn project_onto(&mut self, sum: Rows, x: &Rows, matrix: MatrixId) -> Result<Rows> {
        self.planner.project_onto(sum, x, matrix)
    }

    fn norm(&mut self, x: &Rows, weight: VectorId, epsilon: f32) -> Result<Rows> {
        Ok(self.planner.norm(x, weight, epsilon))
    }

    fn add(&mut self, x: Rows, y: &Rows) -> Result<Rows> {
        Ok(self.planner.changed(x, Change::Add(y)))
    }

    fn add_bias(&mut self, x: Rows, bias: VectorId) -> Result<Rows> {
        Ok(self.planner.changed(x, Change::AddBias(bias)))
    }

    fn scale(&mut self, x: Rows, factor: f32) -> Result<Rows> {
        Ok(self.planner.changed(x, Change::Scale(factor)))
    }

    fn gate(&mut self, activation: Activation, gate: Rows, x: &Rows) -> Result<Rows> {
        Ok(self.planner.changed(gate, Change::Gate(activation, x)))
    }

    fn gate_rows(&mut self, gates: &Rows, x: Rows) -> Result<Rows> {
        Ok(self.planner.changed(x, Change::GateRows(gates)))
    }

    fn consult(&mut self, experts: &Experts, scores: &Rows, x: &Rows) -> Result<Rows> {
        self.planner.consult(experts, scores, x)
    }

    fn columns(&mut self, x: &Rows, columns: Range<usize>) -> Result<Rows> {
        Ok(self.planner.columns(x, columns))
    }

    fn store(&mut self, _: &[Span], section: Section, rope: Option<RopeId>, keys: Rows, values: &Rows) -> Result<()> {
        self.planner.store(section, self.memory.page_shelves(section), rope, &keys, values);
        Ok(())
    }

    fn attend(
        &mut self,
        spans: &[Span],
        attention: Attention,
        rope: Option<RopeId>,
        sinks: Option<VectorId>,
        queries: Rows,
    ) -> Result<Rows> {
        Ok(self.planner.attend(spans, attention, self.memory.page_shelves(attention.section), rope, sinks, &queries))
    }

    fn recur(&mut self, spans: &[Span], layer: &Recurrence, qkv: Rows, a: &Rows, b: &Rows) -> Result<Rows> {
        Ok(self.planner.recur(spans.len(), layer, self.memory.state_shelf(layer.index), &qkv, [a, b]))
    }

    fn wanted(&mut self, _: &[Span], x: &Rows) -> Result<Rows> {
        Ok(self.planner.wanted(x))
    }

    fn soft_cap(&mut self, x: Rows, cap: f32) -> Result<Rows> {
        Ok(self.planner.changed(x, Change::SoftCap(cap)))
    }

    fn finish(&mut self, result: Option<Rows>, abandon: &dyn Fn() -> bool, out: &mut Vec<f32>) -> Result<()> {
        self.workspace.settle(abandon)?;
        let started = Instant::now();
        let words = result.as_ref().map_or(0..0, Rows::words);
        self.workspace.run(&mut self.planner.program, words, abandon, |values| {
            let Some(rows) = &result else { return };
            for row in values.chunks_exact(rows.stride()) {
                out.extend_from_slice(&row[..rows.width()]);
            }
        })?;
        self.watchdog.observe(self.pass_work, started.elapsed());
        Ok(())
    }
}
