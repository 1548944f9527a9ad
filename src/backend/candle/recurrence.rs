//! The gated delta rule in F32, one token at a time, so that prompt and reply have one shape.

use super::Candle;
use crate::backend::{Delta, Recurrence};
use crate::error::Result;
use crate::kernels::delta::LENGTH_EPSILON;
use crate::step::{Span, with_rows};
use candle_core::{DType, Tensor};

impl Candle {
    /// The step's output rows, one piece each.
    pub(super) fn recur_tokens(
        &mut self,
        spans: &[Span],
        layer: &Recurrence,
        qkv: &Tensor,
        a: &Tensor,
        b: &Tensor,
    ) -> Result<Vec<Tensor>> {
        let shape = self.layout.deltas[layer.index];
        let [filter, rate, bias] =
            [layer.filter, layer.rate, layer.bias].map(|id| self.weights.wide_vectors[id.0].clone());
        let filter = filter.reshape((shape.taps, shape.channels()))?;
        let key_heads =
            Tensor::from_iter((0..shape.value_heads).map(|head| shape.key_head(head) as u32), qkv.device())?;

        let step = a.to_dtype(DType::F32)?.broadcast_add(&bias)?;
        let softplus = step.relu()?.add(&step.abs()?.neg()?.exp()?.affine(1.0, 1.0)?.log()?)?;
        let decays = softplus.broadcast_mul(&rate)?.exp()?;
        let (strengths, qkv) = (candle_nn::ops::sigmoid(&b.to_dtype(DType::F32)?)?, qkv.to_dtype(DType::F32)?);

        let mut pieces = Vec::new();
        for (span, rows) in with_rows(spans) {
            let state = &mut self.state_mut(span.state.expect("a recurrent model's spans have states"))[layer.index];
            let mut history = state.narrow(0, 0, shape.history_len())?.reshape((shape.taps - 1, shape.channels()))?;
            let memory = state.narrow(0, shape.history_len(), shape.state_len() - shape.history_len())?;
            let mut memory = memory.reshape((shape.value_heads, shape.key_dim, shape.value_dim))?;
            for row in rows {
                let taps = Tensor::cat(&[history, qkv.narrow(0, row, 1)?], 0)?;
                history = taps.narrow(0, 1, shape.taps - 1)?;
                let [query, key, value] = split(shape, &taps.mul(&filter)?.sum(0)?.silu()?, &key_heads)?;
                let per_head = |gates: &Tensor| gates.get(row)?.reshape((shape.value_heads, 1, 1));
                memory = memory.broadcast_mul(&per_head(&decays)?)?;
                let change = value.sub(&key.matmul(&memory)?)?.broadcast_mul(&per_head(&strengths)?)?;
                memory = memory.add(&key.t()?.broadcast_mul(&change)?)?;
                pieces
                    .push(query.matmul(&memory)?.affine((shape.key_dim as f64).sqrt().recip(), 0.0)?.reshape((1, ()))?);
            }
            *state = Tensor::cat(&[history.flatten_all()?, memory.flatten_all()?], 0)?;
        }
        Ok(pieces)
    }
}

/// A convolved row's normalized query and key, and its value, each as `[value head][1][dimension]`.
fn split(shape: Delta, row: &Tensor, key_heads: &Tensor) -> Result<[Tensor; 3]> {
    let key_width = shape.key_heads * shape.key_dim;
    let normalized = |start: usize| {
        let heads = row.narrow(0, start, key_width)?.reshape((shape.key_heads, 1, shape.key_dim))?;
        let lengths = heads.sqr()?.sum_keepdim(2)?.affine(1.0, LENGTH_EPSILON.into())?.sqrt()?;
        heads.broadcast_div(&lengths)?.index_select(key_heads, 0)
    };
    let value = row.narrow(0, 2 * key_width, shape.value_width())?.reshape((shape.value_heads, 1, shape.value_dim))?;
    Ok([normalized(0)?, normalized(key_width)?, value])
}
