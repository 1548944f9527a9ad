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

use super::{Activation, Attention, Backend, Layout, MatrixId, Recurrence, RopeId, Section, VectorId};
use crate::error::Result;
use crate::kernels::rowwise::push_rotation;
use crate::step::{PageWrite, Span, page_writes, row_count, wanted_rows};
use candle_core::{DType, Tensor};
use slab::Slab;
use std::ops::Range;
use std::sync::Arc;

pub struct Candle {
    weights: Arc<DeviceWeights>,
    layout: Arc<Layout>,
    slots: Slab<memory::Content>,
    pages: memory::Pages,
    /// For each rotary embedding, the cosines and the sines of each row of the step.
    turns: Vec<[Tensor; 2]>,
    plans: attention::Plans,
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
}

impl Candle {
    pub fn new(weights: Arc<DeviceWeights>, layout: Arc<Layout>) -> Self {
        Self {
            weights,
            layout,
            slots: Slab::new(),
            pages: Default::default(),
            turns: Vec::new(),
            plans: Default::default(),
        }
    }

    fn tile_rows(&self) -> usize {
        self.weights.target.tiling.rows
    }

    /// Uploads row numbers, padded to whole tiles with row 0.
    fn indices(&self, indices: impl Iterator<Item = u32>) -> Result<(Tensor, usize)> {
        let mut indices: Vec<u32> = indices.collect();
        let count = indices.len();
        indices.resize(count.next_multiple_of(self.tile_rows()), 0);
        Ok((Tensor::new(indices, &self.weights.target.device)?, count))
    }

    /// Joins pieces that hold a step's rows in order, and pads them to whole tiles.
    fn join(&self, pieces: &[Tensor], count: usize) -> Result<Rows> {
        let joined = Tensor::cat(pieces, 0)?.to_dtype(self.weights.dtype)?;
        let padding = count.next_multiple_of(self.tile_rows()) - joined.dim(0)?;
        Ok(Rows { padded: joined.pad_with_zeros(0, 0, padding)?, count })
    }
}

impl Backend for Candle {
    type Rows = Rows;

    fn begin(&mut self, spans: &[Span]) -> Result<()> {
        self.plans.clear();
        self.turns.clear();
        let rows = row_count(spans).next_multiple_of(self.tile_rows());
        for frequencies in &self.layout.ropes {
            let mut turns = Vec::new();
            spans.iter().flat_map(Span::positions).for_each(|at| push_rotation(frequencies, at as f32, &mut turns));
            turns.resize(rows * 2 * frequencies.len(), 0.0);
            let both = Tensor::from_vec(turns, (rows, 2, frequencies.len()), &self.weights.target.device)?;
            let both = both.to_dtype(self.weights.dtype)?.transpose(0, 1)?.contiguous()?;
            self.turns.push([both.get(0)?, both.get(1)?]);
        }
        Ok(())
    }

    fn embed(&mut self, spans: &[Span], table: MatrixId) -> Result<Rows> {
        let (tokens, count) = self.indices(spans.iter().flat_map(|span| span.tokens).copied())?;
        Ok(Rows { padded: self.weights.look_up(table, &tokens)?, count })
    }

    fn project<const N: usize>(&mut self, x: &Rows, matrices: [MatrixId; N]) -> Result<[Rows; N]> {
        let mut outs = Vec::with_capacity(N);
        for matrix in matrices {
            let tile = |start| self.weights.multiply(matrix, &x.padded.narrow(0, start, self.tile_rows())?);
            let tiles = (0..x.count).step_by(self.tile_rows()).map(tile).collect::<Result<Vec<_>>>()?;
            outs.push(x.with(Tensor::cat(&tiles, 0)?));
        }
        Ok(outs.try_into().unwrap_or_else(|_| unreachable!("there is one output for each matrix")))
    }

    fn norm(&mut self, x: &Rows, weight: VectorId, epsilon: f32) -> Result<Rows> {
        let weight = &self.weights.vectors[weight.0];
        let pieces = x.padded.reshape(((), weight.dim(0)?))?;
        Ok(x.with(candle_nn::ops::rms_norm(&pieces, weight, epsilon)?.reshape(x.padded.shape())?))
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
        let activated = match activation {
            Activation::Silu => gate.padded.silu()?,
            Activation::Gelu => gate.padded.gelu()?,
            Activation::Sigmoid => candle_nn::ops::sigmoid(&gate.padded)?,
        };
        Ok(x.with(activated.mul(&x.padded)?))
    }

    fn rotate(&mut self, x: Rows, rope: RopeId, head_dim: usize) -> Result<Rows> {
        let ([cosines, sines], turned_dim) = (&self.turns[rope.0], 2 * self.layout.ropes[rope.0].len());
        let heads = x.padded.reshape((1, x.padded.dim(0)?, (), head_dim))?;
        let mut turned =
            candle_nn::rotary_emb::rope_thd(&heads.narrow(3, 0, turned_dim)?.contiguous()?, cosines, sines)?;
        if turned_dim < head_dim {
            turned = Tensor::cat(&[turned, heads.narrow(3, turned_dim, head_dim - turned_dim)?], 3)?;
        }
        Ok(x.with(turned.reshape(x.padded.shape())?))
    }

    fn columns(&mut self, x: &Rows, columns: Range<usize>) -> Result<Rows> {
        Ok(x.with(x.padded.narrow(1, columns.start, columns.len())?.contiguous()?))
    }

    fn store(&mut self, spans: &[Span], section: Section, keys: &Rows, values: &Rows) -> Result<()> {
        let both = Tensor::cat(&[&keys.padded, &values.padded], 1)?.to_dtype(DType::F16)?;
        let arena = self.arena(section);
        for PageWrite { page, first, rows } in page_writes(spans) {
            arena.slice_set(&both.narrow(0, rows.start, rows.len())?, 0, self.first_row(page) + first)?;
        }
        Ok(())
    }

    fn attend(&mut self, spans: &[Span], attention: Attention, queries: &Rows) -> Result<Rows> {
        let pieces = self.attend_tiles(spans, attention, &queries.padded.to_dtype(DType::F32)?)?;
        self.join(&pieces, queries.count)
    }

    fn recur(&mut self, spans: &[Span], layer: &Recurrence, qkv: Rows, a: &Rows, b: &Rows) -> Result<Rows> {
        let pieces = self.recur_tokens(spans, layer, &qkv.padded, &a.padded, &b.padded)?;
        self.join(&pieces, qkv.count)
    }

    fn wanted(&mut self, spans: &[Span], x: &Rows) -> Result<Rows> {
        let wanted = wanted_rows(spans);
        let (rows, count) = self.indices(wanted.map(|row| row as u32))?;
        Ok(Rows { padded: x.padded.index_select(&rows, 0)?, count })
    }

    fn read(&mut self, x: Rows, cap: Option<f32>, out: &mut Vec<f32>) -> Result<()> {
        let mut rows = x.padded.narrow(0, 0, x.count)?.force_contiguous()?.to_dtype(DType::F32)?;
        if let Some(cap) = cap.map(f64::from) {
            rows = rows.affine(1.0 / cap, 0.0)?.tanh()?.affine(cap, 0.0)?;
        }
        out.extend(rows.flatten_all()?.to_vec1::<f32>()?);
        Ok(())
    }
}
