//! A recurrent layer: `shaders/recurrence/`.

use super::arena::Rows;
use super::planner::Planner;
use crate::backend::Recurrence;
use crate::backend::gpu::pool::Shelf;
use crate::backend::gpu::shaders::{Shader, TEAM, THREADS};
use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ConvolveArgs {
    spans_at: u32,
    state_words: u32,
    x_at: u32,
    out_at: u32,
    channels: u32,
    taps: u32,
    filter_at: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeltaArgs {
    spans_at: u32,
    state_words: u32,
    memories_at: u32,
    x_at: u32,
    a_at: u32,
    b_at: u32,
    rates_at: u32,
    biases_at: u32,
    out_at: u32,
    key_heads: u32,
    value_heads: u32,
    value_dim: u32,
    cycled: u32,
}

impl Planner {
    pub fn recur(
        &mut self,
        span_count: usize,
        layer: &Recurrence,
        states: &Shelf,
        qkv: &Rows,
        [a, b]: [&Rows; 2],
    ) -> Rows {
        let shape = self.layout.deltas[layer.index];
        let convolved = self.rows(qkv.of, qkv.width);
        let args = ConvolveArgs {
            spans_at: self.places.spans_at,
            state_words: shape.state_len() as u32,
            x_at: qkv.at,
            out_at: convolved.at,
            channels: shape.channels() as u32,
            taps: shape.taps as u32,
            filter_at: self.vector_at(layer.filter),
        };
        let grid = [shape.channels().div_ceil(THREADS), span_count, 1];
        self.program.push(Shader::Convolve, Some(&states.writing), args, grid);

        let out = self.rows(qkv.of, shape.value_width());
        let args = DeltaArgs {
            spans_at: self.places.spans_at,
            state_words: shape.state_len() as u32,
            memories_at: shape.history_len() as u32,
            x_at: convolved.at,
            a_at: a.at,
            b_at: b.at,
            rates_at: self.vector_at(layer.rate),
            biases_at: self.vector_at(layer.bias),
            out_at: out.at,
            key_heads: shape.key_heads as u32,
            value_heads: shape.value_heads as u32,
            value_dim: shape.value_dim as u32,
            cycled: shape.cycled.into(),
        };
        let grid = [shape.value_dim.div_ceil(THREADS / TEAM), shape.value_heads, span_count];
        self.program.push(Shader::Delta { key_dim: shape.key_dim }, Some(&states.writing), args, grid);
        out
    }
}
