//! The gated delta rule in F32, one token at a time, so that prompt and reply have one shape.

use super::weights::DeviceWeights;
use crate::backend::{Delta, Recurrence};
use crate::error::Result;
use crate::kernels::delta::LENGTH_EPSILON;
use candle_core::{DType, Tensor};
use std::ops::Range;

/// One recurrent layer's inputs for all rows of a step.
pub struct Inputs {
    shape: Delta,
    /// `[tap][channel]`
    filter: Tensor,
    /// The key head that each value head reads.
    key_heads: Tensor,
    /// `[row][channel]`
    qkv: Tensor,
    /// `[row][value head]`, as are the strengths.
    decays: Tensor,
    strengths: Tensor,
}

/// A convolved row. Each part is `[value head][1][dimension]`.
struct Token {
    query: Tensor,
    key: Tensor,
    value: Tensor,
}

impl Inputs {
    pub fn new(
        weights: &DeviceWeights,
        shape: Delta,
        layer: &Recurrence,
        qkv: &Tensor,
        a: &Tensor,
        b: &Tensor,
    ) -> Result<Self> {
        let [filter, rate, bias] = [layer.filter, layer.rate, layer.bias].map(|id| &weights.wide_vectors[id.0]);
        let key_heads = (0..shape.value_heads).map(|head| shape.key_head(head) as u32);
        let biased = a.to_dtype(DType::F32)?.broadcast_add(bias)?;
        Ok(Self {
            shape,
            filter: filter.reshape((shape.taps, shape.channels()))?,
            key_heads: Tensor::from_iter(key_heads, qkv.device())?,
            qkv: qkv.to_dtype(DType::F32)?,
            decays: softplus(&biased)?.broadcast_mul(rate)?.exp()?,
            strengths: candle_nn::ops::sigmoid(&b.to_dtype(DType::F32)?)?,
        })
    }

    /// Feeds one span's rows through its state, and appends an output for each.
    pub fn feed(&self, rows: Range<usize>, state: &mut Tensor, outputs: &mut Vec<Tensor>) -> Result<()> {
        let shape = self.shape;
        let history = state.narrow(0, 0, shape.history_len())?;
        let mut history = history.reshape((shape.taps - 1, shape.channels()))?;
        let memory = state.narrow(0, shape.history_len(), shape.state_len() - shape.history_len())?;
        let mut memory = memory.reshape((shape.value_heads, shape.key_dim, shape.value_dim))?;
        let scale = (shape.key_dim as f64).sqrt().recip();

        for row in rows {
            let taps = Tensor::cat(&[history, self.qkv.narrow(0, row, 1)?], 0)?;
            history = taps.narrow(0, 1, shape.taps - 1)?;
            let Token { query, key, value } = self.convolve(&taps)?;

            let per_head = |gates: &Tensor| gates.get(row)?.reshape((shape.value_heads, 1, 1));
            memory = memory.broadcast_mul(&per_head(&self.decays)?)?;
            let missing = value.sub(&key.matmul(&memory)?)?;
            let change = missing.broadcast_mul(&per_head(&self.strengths)?)?;
            memory = memory.add(&key.t()?.broadcast_mul(&change)?)?;

            let read = query.matmul(&memory)?.affine(scale, 0.0)?;
            outputs.push(read.reshape((1, ()))?);
        }
        *state = Tensor::cat(&[history.flatten_all()?, memory.flatten_all()?], 0)?;
        Ok(())
    }

    /// Convolves `[tap][channel]`, applies SiLU, and normalizes the query and the key.
    fn convolve(&self, taps: &Tensor) -> Result<Token> {
        let shape = self.shape;
        let row = taps.mul(&self.filter)?.sum(0)?.silu()?;
        let normalized = |start: usize| {
            let heads = row.narrow(0, start, shape.key_width())?.reshape((shape.key_heads, 1, shape.key_dim))?;
            let lengths = heads.sqr()?.sum_keepdim(2)?.affine(1.0, LENGTH_EPSILON.into())?.sqrt()?;
            heads.broadcast_div(&lengths)?.index_select(&self.key_heads, 0)
        };
        let value = row.narrow(0, 2 * shape.key_width(), shape.value_width())?;
        Ok(Token {
            query: normalized(0)?,
            key: normalized(shape.key_width())?,
            value: value.reshape((shape.value_heads, 1, shape.value_dim))?,
        })
    }
}

/// `log(1 + e^x)`, as `max(x, 0) + log(1 + e^-|x|)`, which can't overflow.
fn softplus(x: &Tensor) -> Result<Tensor> {
    let rest = x.abs()?.neg()?.exp()?.affine(1.0, 1.0)?.log()?;
    Ok(x.relu()?.add(&rest)?)
}
