//! The back end that runs on our own kernels.

mod experts;
mod memory;
mod rows;
mod weights;

pub use crate::kernels::bandwidth::memory_bandwidth;
pub use crate::kernels::pool::SharedPool;
pub use weights::{PackFile, PackedWeights, Place};

use super::experts::Routing;
use super::{
    Activation, Attention, Backend, Experts, InstructionSet, Layout, MatrixId, Recurrence, RopeId, Section, VectorId,
};
use crate::error::Result;
use crate::kernels::pool::Vigil;
use crate::kernels::{attention, delta, matmul, rowwise};
use crate::step::{PageWrite, Slots, Span, page_writes, row_count, wanted_rows, with_rows};
use experts::Consultation;
use memory::Memory;
use rows::{GRAIN, Rows, Spare};
use std::ops::Range;
use std::sync::Arc;

pub struct Cpu {
    set: InstructionSet,
    pool: SharedPool,
    /// Kept through a step, however long the way from one of its operations to the next.
    vigil: Option<Vigil>,
    weights: Arc<PackedWeights>,
    layout: Arc<Layout>,
    memory: Memory,
    spare: Spare,
    /// For each rotary embedding, the cosines and sines of each row of the step.
    rotations: Vec<Vec<f32>>,
    routing: Routing,
    matmul: matmul::Scratch,
    attention: attention::Scratch,
}

impl Cpu {
    pub fn new(weights: Arc<PackedWeights>, layout: Arc<Layout>, set: InstructionSet, pool: SharedPool) -> Self {
        Self {
            set,
            pool,
            vigil: None,
            weights,
            memory: Memory::new(layout.clone()),
            spare: Spare::default(),
            rotations: vec![Vec::new(); layout.ropes.len()],
            layout,
            routing: Routing::default(),
            matmul: matmul::Scratch::default(),
            attention: attention::Scratch::default(),
        }
    }

    fn rotate(&self, x: Rows, rope: Option<RopeId>, head_dim: usize) -> Rows {
        let Some(rope) = rope else { return x };
        let rotations = &self.rotations[rope.0];
        let len = self.layout.ropes[rope.0].rotated_dim();
        x.update(&mut self.pool.lock(), |i, row| rowwise::rotate(row, head_dim, &rotations[i * len..][..len]))
    }
}

impl Backend for Cpu {
    type Rows = Rows;

    fn slots(&mut self) -> &mut dyn Slots {
        &mut self.memory
    }

    fn begin(&mut self, spans: &[Span]) -> Result<()> {
        self.vigil = Some(self.pool.lock().keep_awake());
        for (rope, rotations) in self.layout.ropes.iter().zip(&mut self.rotations) {
            rotations.clear();
            for position in spans.iter().flat_map(Span::positions) {
                rope.push(position, rotations);
            }
        }
        Ok(())
    }

    fn end(&mut self) {
        self.vigil = None;
    }

    fn embed(&mut self, spans: &[Span], table: MatrixId) -> Result<Rows> {
        let table = self.weights.get(table);
        let out = self.spare.rows(row_count(spans), table.shape.inputs);
        Ok(out.update(&mut self.pool.lock(), |index, row| {
            let token = spans.iter().flat_map(|span| span.tokens).nth(index).expect("each row has a token");
            table.read_row(*token as usize, row);
        }))
    }

    fn project<const N: usize>(&mut self, x: &Rows, matrices: [MatrixId; N]) -> Result<[Rows; N]> {
        let matrices = matrices.map(|id| self.weights.get(id));
        let mut outs = matrices.map(|matrix| self.spare.rows(x.count, matrix.shape.outputs));
        let mut pool = self.pool.lock();
        if matrices.iter().all(|matrix| matrix.shape.format == matrices[0].shape.format) {
            let outs = outs.each_mut().map(Rows::all_mut);
            matmul::multiply(self.set, &mut pool, &mut self.matmul, x.all(), matrices, outs);
        } else {
            for (matrix, out) in matrices.into_iter().zip(&mut outs) {
                matmul::multiply(self.set, &mut pool, &mut self.matmul, x.all(), [matrix], [out.all_mut()]);
            }
        }
        Ok(outs)
    }

    fn norm(&mut self, x: &Rows, weight: VectorId, epsilon: f32) -> Result<Rows> {
        let set = self.set;
        let weight = &self.layout.vectors[weight.0];
        let out = self.spare.rows(x.count, x.width);
        Ok(out.update(&mut self.pool.lock(), |i, out| rowwise::rms_norm(set, x.row(i), weight, epsilon, out)))
    }

    fn add(&mut self, x: Rows, y: &Rows) -> Result<Rows> {
        Ok(x.update(&mut self.pool.lock(), |i, row| row.iter_mut().zip(y.row(i)).for_each(|(x, y)| *x += y)))
    }

    fn add_bias(&mut self, x: Rows, bias: VectorId) -> Result<Rows> {
        let bias = &self.layout.vectors[bias.0];
        Ok(x.update(&mut self.pool.lock(), |_, row| row.iter_mut().zip(bias).for_each(|(x, bias)| *x += bias)))
    }

    fn scale(&mut self, x: Rows, factor: f32) -> Result<Rows> {
        Ok(x.update(&mut self.pool.lock(), |_, row| row.iter_mut().for_each(|x| *x *= factor)))
    }

    fn gate(&mut self, activation: Activation, gate: Rows, x: &Rows) -> Result<Rows> {
        let set = self.set;
        Ok(gate.update(&mut self.pool.lock(), |i, row| rowwise::gate(set, activation, row, x.row(i))))
    }

    fn gate_rows(&mut self, gates: &Rows, x: Rows) -> Result<Rows> {
        Ok(x.update(&mut self.pool.lock(), |i, row| {
            let opening = 1.0 / (1.0 + libm::expf(-gates.row(i)[0]));
            for value in row {
                *value *= opening;
            }
        }))
    }

    fn consult(&mut self, experts: &Experts, scores: &Rows, x: &Rows) -> Result<Rows> {
        self.routing.route(experts, &self.layout.vectors, scores.all());
        let consultation = Consultation {
            set: self.set,
            weights: &self.weights,
            vectors: &self.layout.vectors,
            spare: &self.spare,
            experts,
            routing: &self.routing,
        };
        Ok(consultation.run(&mut self.pool.lock(), &mut self.matmul, x))
    }

    fn columns(&mut self, x: &Rows, columns: Range<usize>) -> Result<Rows> {
        let out = self.spare.rows(x.count, columns.len());
        Ok(out.update(&mut self.pool.lock(), |i, row| row.copy_from_slice(&x.row(i)[columns.clone()])))
    }

    fn store(
        &mut self,
        spans: &[Span],
        section: Section,
        rope: Option<RopeId>,
        keys: Rows,
        values: &Rows,
    ) -> Result<()> {
        let keys = self.rotate(keys, rope, section.head_dim);
        for PageWrite { page, first, rows } in page_writes(spans) {
            let page = self.memory.page_mut(page);
            section.write_on(self.set, &mut self.pool.lock(), page, first, keys.rows(rows.clone()), values.rows(rows));
        }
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
        let queries = self.rotate(queries, rope, attention.section.head_dim);
        let mut out = self.spare.rows(queries.count, queries.width);
        let runs = |index| spans.get(index).map(|span| PagedRun { span, memory: &self.memory });
        let queries = attention::Queries { rows: queries.all(), sinks: sinks.map(|id| &self.layout.vectors[id.0][..]) };
        attention.apply(self.set, &mut self.pool.lock(), &mut self.attention, runs, queries, out.all_mut());
        Ok(out)
    }

    fn recur(&mut self, spans: &[Span], layer: &Recurrence, mut qkv: Rows, a: &Rows, b: &Rows) -> Result<Rows> {
        let shape = self.layout.deltas[layer.index];
        let [filter, rate, bias] = [layer.filter, layer.rate, layer.bias].map(|id| &self.layout.vectors[id.0]);
        let mut out = self.spare.rows(qkv.count, shape.value_width());
        for (span, rows) in with_rows(spans) {
            let slot = span.state.expect("a recurrent model's spans have states");
            let state = &mut self.memory.state_mut(slot)[self.layout.state_range(layer.index)];
            shape.convolve(self.set, &mut self.pool.lock(), filter, state, qkv.rows_mut(rows.clone()));
            let gates = |row: usize, head: usize| {
                let row = rows.start + row;
                delta::Gates::new(a.row(row)[head], b.row(row)[head], rate[head], bias[head])
            };
            let convolved = qkv.rows(rows.clone());
            shape.recur(self.set, &mut self.pool.lock(), state, convolved, gates, out.rows_mut(rows.clone()));
        }
        Ok(out)
    }

    fn wanted(&mut self, spans: &[Span], x: &Rows) -> Result<Rows> {
        let mut out = self.spare.rows(spans.iter().map(|span| span.wanted).sum(), x.width);
        for (out, row) in out.all_mut().chunks_exact_mut(x.width).zip(wanted_rows(spans)) {
            out.copy_from_slice(x.row(row));
        }
        Ok(out)
    }

    fn soft_cap(&mut self, mut x: Rows, cap: f32) -> Result<Rows> {
        let set = self.set;
        self.pool.lock().each(x.all_mut(), GRAIN, 1, |_, values| rowwise::soft_cap(set, cap, values));
        Ok(x)
    }

    fn finish(&mut self, result: Option<Rows>, _: &dyn Fn() -> bool, out: &mut Vec<f32>) -> Result<()> {
        if let Some(rows) = result {
            out.extend_from_slice(rows.all());
        }
        Ok(())
    }
}

/// A span's pages, as attention reads them.
struct PagedRun<'a> {
    span: &'a Span<'a>,
    memory: &'a Memory,
}

impl attention::Run for PagedRun<'_> {
    fn positions(&self) -> Range<usize> {
        self.span.positions()
    }

    #[inline]
    fn page(&self, index: usize) -> &[u8] {
        self.memory.page(self.span.pages[index])
    }
}
