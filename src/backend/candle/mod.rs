//! The back end that runs on candle: CUDA, Metal, or candle's own CPU device.
//!
//! Libraries choose kernels by shape, so every product here has one shape whatever the step holds: rows go through
//! in padded tiles, attention in fixed chunks, and recurrent layers one token at a time.

mod attention;
mod device;
mod memory;
mod recurrence;
mod weights;

pub use device::Target;
pub use weights::DeviceWeights;

use super::experts::{Group, Routing};
use super::{
    Activation, Attention, Backend, Experts, Layout, MatrixId, Part, Recurrence, Rope, RopeId, Section, VectorId,
};
use crate::error::Result;
use crate::step::{PageWrite, Slots, Span, page_writes, row_count, wanted_rows, with_rows};
use attention::Plan;
use candle_core::{DType, Tensor};
use memory::Memory;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

pub struct Candle {
    weights: Arc<DeviceWeights>,
    layout: Arc<Layout>,
    memory: Memory,
    /// The step's, for each rotary embedding.
    rotations: Vec<Rotations>,
    /// The step's, by window size.
    plans: HashMap<usize, Plan>,
}

/// Each is `[padded row][frequency]`.
struct Rotations {
    cosines: Tensor,
    sines: Tensor,
}

pub struct Rows {
    /// `[count, rounded up to whole tiles][width]`
    padded: Tensor,
    count: usize,
}

impl Rows {
    fn with(&self, padded: Tensor) -> Self {
        Self { padded, count: self.count }
    }

    fn unpadded_f32(&self) -> Result<Tensor> {
        Ok(self.padded.narrow(0, 0, self.count)?.force_contiguous()?.to_dtype(DType::F32)?)
    }
}

impl Candle {
    pub fn new(weights: Arc<DeviceWeights>, layout: Arc<Layout>) -> Self {
        let memory = Memory::new(weights.target.device.clone(), layout.clone());
        Self { weights, layout, memory, rotations: Vec::new(), plans: HashMap::new() }
    }

    fn tile_rows(&self) -> usize {
        self.weights.target.tiling.rows
    }

    /// Uploads row numbers, padded to whole tiles with row 0.
    fn indices(&self, indices: impl Iterator<Item = u32>) -> Result<Rows> {
        let mut indices: Vec<u32> = indices.collect();
        let count = indices.len();
        indices.resize(count.next_multiple_of(self.tile_rows()), 0);
        Ok(Rows { padded: Tensor::new(indices, &self.weights.target.device)?, count })
    }

    fn rotations(&self, spans: &[Span], rope: &Rope) -> Result<Rotations> {
        let mut values = Vec::new();
        for position in spans.iter().flat_map(Span::positions) {
            rope.push(position, &mut values);
        }
        let rows = row_count(spans).next_multiple_of(self.tile_rows());
        values.resize(rows * rope.rotated_dim(), 0.0);
        let both = Tensor::from_vec(values, (rows, 2, rope.frequencies.len()), &self.weights.target.device)?;
        let both = both.to_dtype(self.weights.dtype)?.transpose(0, 1)?.contiguous()?;
        Ok(Rotations { cosines: both.get(0)?, sines: both.get(1)? })
    }

    fn select(&self, x: &Rows, rows: impl Iterator<Item = usize>) -> Result<Rows> {
        let indices = self.indices(rows.map(|row| row as u32))?;
        Ok(indices.with(x.padded.index_select(&indices.padded, 0)?))
    }

    /// What one expert gives for its rows, unpadded.
    fn expert(&mut self, experts: &Experts, group: &Group, x: &Rows) -> Result<Tensor> {
        let opening = self.expert_part(experts, group, Part::Gate, x)?;
        let up = self.expert_part(experts, group, Part::Up, x)?;
        let gated = self.gate(experts.activation, opening, &up)?;
        Ok(self.expert_part(experts, group, Part::Down, &gated)?.padded.narrow(0, 0, x.count)?)
    }

    fn expert_part(&mut self, experts: &Experts, group: &Group, part: Part, x: &Rows) -> Result<Rows> {
        let [out] = self.project(x, [experts.matrix(group.expert, part)])?;
        let Some(biases) = experts.biases else { return Ok(out) };
        let outputs = out.padded.dim(1)?;
        let bias = self.weights.vectors[biases[part as usize].0].narrow(0, group.expert * outputs, outputs)?;
        Ok(out.with(out.padded.broadcast_add(&bias)?))
    }

    /// Joins pieces that hold a step's rows in order, and pads them to whole tiles.
    fn join(&self, pieces: &[Tensor], count: usize) -> Result<Rows> {
        let joined = Tensor::cat(pieces, 0)?.to_dtype(self.weights.dtype)?;
        let padding = count.next_multiple_of(self.tile_rows()) - joined.dim(0)?;
        Ok(Rows { padded: joined.pad_with_zeros(0, 0, padding)?, count })
    }

    fn rotate(&self, x: Rows, rope: Option<RopeId>, head_dim: usize) -> Result<Rows> {
        let Some(rope) = rope else { return Ok(x) };
        let Rotations { cosines, sines } = &self.rotations[rope.0];
        let rotated_dim = self.layout.ropes[rope.0].rotated_dim();
        let heads = x.padded.reshape((1, x.padded.dim(0)?, (), head_dim))?;
        let front = heads.narrow(3, 0, rotated_dim)?.contiguous()?;
        let mut rotated = candle_nn::rotary_emb::rope_thd(&front, cosines, sines)?;
        if rotated_dim < head_dim {
            let rest = heads.narrow(3, rotated_dim, head_dim - rotated_dim)?;
            rotated = Tensor::cat(&[rotated, rest], 3)?;
        }
        Ok(x.with(rotated.reshape(x.padded.shape())?))
    }
}

impl Backend for Candle {
    type Rows = Rows;

    fn slots(&mut self) -> &mut dyn Slots {
        &mut self.memory
    }

    fn begin(&mut self, spans: &[Span]) -> Result<()> {
        self.plans.clear();
        self.rotations.clear();
        for rope in &self.layout.ropes {
            self.rotations.push(self.rotations(spans, rope)?);
        }
        Ok(())
    }

    fn embed(&mut self, spans: &[Span], table: MatrixId) -> Result<Rows> {
        let tokens = self.indices(spans.iter().flat_map(|span| span.tokens).copied())?;
        Ok(tokens.with(self.weights.look_up(table, &tokens.padded)?))
    }

    fn project<const N: usize>(&mut self, x: &Rows, matrices: [MatrixId; N]) -> Result<[Rows; N]> {
        let mut outs = Vec::with_capacity(N);
        for matrix in matrices {
            let mut products = Vec::new();
            for start in (0..x.count).step_by(self.tile_rows()) {
                let tile = x.padded.narrow(0, start, self.tile_rows())?;
                products.push(self.weights.multiply(matrix, &tile)?);
            }
            outs.push(x.with(Tensor::cat(&products, 0)?));
        }
        Ok(outs.try_into().unwrap_or_else(|_| unreachable!("there is one output for each matrix")))
    }

    fn norm(&mut self, x: &Rows, weight: VectorId, epsilon: f32) -> Result<Rows> {
        let weight = &self.weights.vectors[weight.0];
        let pieces = x.padded.reshape(((), weight.dim(0)?))?;
        let normed = candle_nn::ops::rms_norm(&pieces, weight, epsilon)?;
        Ok(x.with(normed.reshape(x.padded.shape())?))
    }

    fn add(&mut self, x: Rows, y: &Rows) -> Result<Rows> {
        Ok(x.with(x.padded.add(&y.padded)?))
    }

    fn add_bias(&mut self, x: Rows, bias: VectorId) -> Result<Rows> {
        Ok(x.with(x.padded.broadcast_add(&self.weights.vectors[bias.0])?))
    }

    fn scale(&mut self, x: Rows, factor: f32) -> Result<Rows> {
        Ok(x.with(x.padded.affine(factor.into(), 0.0)?))
    }

    fn gate(&mut self, activation: Activation, gate: Rows, x: &Rows) -> Result<Rows> {
        let clamp = Activation::CLAMP;
        let activated = match activation {
            Activation::Clamped => {
                let gate = gate.padded.minimum(clamp)?;
                let opening = candle_nn::ops::sigmoid(&gate.affine(Activation::CLAMPED_SLOPE.into(), 0.0)?)?;
                let shifted = x.padded.clamp(-clamp, clamp)?.affine(1.0, 1.0)?;
                return Ok(x.with(gate.mul(&opening)?.mul(&shifted)?));
            }
            Activation::Silu => gate.padded.silu()?,
            Activation::Gelu => gate.padded.gelu()?,
            Activation::Sigmoid => candle_nn::ops::sigmoid(&gate.padded)?,
        };
        Ok(x.with(activated.mul(&x.padded)?))
    }

    fn gate_rows(&mut self, gates: &Rows, x: Rows) -> Result<Rows> {
        Ok(x.with(x.padded.broadcast_mul(&candle_nn::ops::sigmoid(&gates.padded)?)?))
    }

    fn consult(&mut self, experts: &Experts, scores: &Rows, x: &Rows) -> Result<Rows> {
        let mut routing = Routing::default();
        routing.route(experts, &self.layout.vectors, &scores.unpadded_f32()?.flatten_all()?.to_vec1()?);
        let mut results = Vec::new();
        for group in &routing.groups {
            let own = self.select(x, routing.seated[group.seats.clone()].iter().copied())?;
            results.push(self.expert(experts, group, &own)?);
        }
        let results = self.join(&results, routing.seated.len())?; // [seat][hidden]

        let mut sum = x.padded.zeros_like()?;
        for rank in 0..experts.chosen {
            let choices = routing.choices[rank..].iter().step_by(experts.chosen);
            let mut weights: Vec<f32> = choices.clone().map(|choice| choice.weight).collect();
            weights.resize(sum.dim(0)?, 0.0);
            let weights = Tensor::new(weights, sum.device())?.to_dtype(sum.dtype())?.unsqueeze(1)?;
            let own = self.select(&results, choices.map(|choice| choice.seat))?;
            sum = sum.add(&own.padded.broadcast_mul(&weights)?)?;
        }
        Ok(x.with(sum))
    }

    fn columns(&mut self, x: &Rows, columns: Range<usize>) -> Result<Rows> {
        Ok(x.with(x.padded.narrow(1, columns.start, columns.len())?.contiguous()?))
    }

    fn store(
        &mut self,
        spans: &[Span],
        section: Section,
        rope: Option<RopeId>,
        keys: Rows,
        values: &Rows,
    ) -> Result<()> {
        let keys = self.rotate(keys, rope, section.head_dim)?;
        let both = Tensor::cat(&[&keys.padded, &values.padded], 1)?.to_dtype(DType::F16)?;
        let arena = self.memory.arena(section);
        for PageWrite { page, first, rows } in page_writes(spans) {
            let rows = both.narrow(0, rows.start, rows.len())?;
            arena.slice_set(&rows, 0, self.memory.first_row(page) + first)?;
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
        let queries = self.rotate(queries, rope, attention.section.head_dim)?;
        let plan = match self.plans.entry(attention.window) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Plan::new(&self.weights.target, &self.memory, spans, attention.window)?),
        };
        let arena = self.memory.arena(attention.section);
        let sinks = sinks.map(|id| &self.weights.wide_vectors[id.0]);
        let pieces = plan.attend(attention, arena, sinks, &queries.padded.to_dtype(DType::F32)?)?;
        self.join(&pieces, queries.count)
    }

    fn recur(&mut self, spans: &[Span], layer: &Recurrence, qkv: Rows, a: &Rows, b: &Rows) -> Result<Rows> {
        let shape = self.layout.deltas[layer.index];
        let inputs = recurrence::Inputs::new(&self.weights, shape, layer, &qkv.padded, &a.padded, &b.padded)?;
        let mut pieces = Vec::new();
        for (span, rows) in with_rows(spans) {
            let slot = span.state.expect("a recurrent model's spans have states");
            inputs.feed(rows, &mut self.memory.state_mut(slot)[layer.index], &mut pieces)?;
        }
        self.join(&pieces, qkv.count)
    }

    fn wanted(&mut self, spans: &[Span], x: &Rows) -> Result<Rows> {
        self.select(x, wanted_rows(spans))
    }

    fn soft_cap(&mut self, x: Rows, cap: f32) -> Result<Rows> {
        let cap = f64::from(cap);
        Ok(x.with(x.padded.to_dtype(DType::F32)?.affine(1.0 / cap, 0.0)?.tanh()?.affine(cap, 0.0)?))
    }

    fn finish(&mut self, result: Option<Rows>, _: &dyn Fn() -> bool, out: &mut Vec<f32>) -> Result<()> {
        if let Some(rows) = result {
            out.extend(rows.unpadded_f32()?.flatten_all()?.to_vec1::<f32>()?);
        }
        Ok(())
    }
}
