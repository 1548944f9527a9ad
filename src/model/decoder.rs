//! The forward pass of every family, on any back end.

use super::weights::{AttentionWeights, Layer, Linear, Mixer, RecurrentWeights, Weights};
use crate::backend::{Activation, Backend, Layout, VectorId, shift};
use crate::error::{Error, Result};
use crate::step::{Bytes, Runner, Slot, Slots, Span};
use std::ops::Range;
use std::sync::Arc;

pub struct Decoder<B> {
    pub backend: B,
    pub weights: Arc<Weights>,
    pub layout: Arc<Layout>,
}

impl<B: Backend> Runner for Decoder<B> {
    fn slots(&mut self) -> &mut dyn Slots {
        self.backend.slots()
    }

    fn step(&mut self, spans: &[Span], abandon: &dyn Fn() -> bool, logits: &mut Vec<f32>) -> Result<()> {
        logits.clear();
        self.backend.begin(spans)?;
        Pass { b: &mut self.backend, weights: &self.weights, spans }.run(abandon, logits)
    }

    fn shifted_page(&mut self, pages: &[Slot], len: usize, erased: Range<usize>, index: usize) -> Result<Bytes> {
        shift::shifted_page(self.backend.slots(), &self.layout, pages, len, erased, index)
    }
}

struct Pass<'a, B> {
    b: &'a mut B,
    weights: &'a Weights,
    spans: &'a [Span<'a>],
}

impl<B: Backend> Pass<'_, B> {
    fn run(&mut self, abandon: &dyn Fn() -> bool, logits: &mut Vec<f32>) -> Result<()> {
        let (weights, spec) = (self.weights, &self.weights.spec);
        let mut x = self.b.embed(self.spans, weights.embed_tokens)?; // [row][hidden]
        if spec.family.scaled_embeddings {
            x = self.b.scale(x, (spec.hidden as f32).sqrt())?;
        }
        let mut per_layer = self.per_layer_inputs(&x)?; // [row][layer][width]

        for (index, layer) in weights.layers.iter().enumerate() {
            if abandon() {
                return Err(Error::interrupted());
            }
            let input = self.norm(&x, layer.input_norm)?;
            let mixed = match &layer.mixer {
                Mixer::Attention(attention) => self.attention(attention, &input)?,
                Mixer::Recurrent(recurrent) => self.recurrent(recurrent, &input)?,
            };
            x = self.add_normed(x, mixed, layer.mixer_output_norm)?;

            // From here on no row leaves a trace in K/V, so only those that need logits go on.
            if index + 1 == weights.layers.len() {
                if self.spans.iter().all(|span| span.wanted == 0) {
                    return Ok(());
                }
                x = self.b.wanted(self.spans, &x)?;
                per_layer = per_layer.map(|all| self.b.wanted(self.spans, &all)).transpose()?;
            }
            x = self.feed_forward(layer, x)?;
            if let (Some(all), Some(gate), Some(width)) = (&per_layer, &layer.per_layer, spec.per_layer_input) {
                let own = self.b.columns(all, index * width..(index + 1) * width)?;
                let [opening] = self.b.project(&x, [gate.input_gate])?;
                let gated = self.b.gate(spec.family.activation, opening, &own)?;
                let [out] = self.b.project(&gated, [gate.projection])?;
                x = self.add_normed(x, out, Some(gate.norm))?;
            }
            if let Some(scalar) = layer.scalar {
                x = self.b.scale(x, scalar)?;
            }
        }

        let x = self.norm(&x, weights.norm)?;
        let [scores] = self.b.project(&x, [weights.lm_head])?; // [wanted row][vocabulary]
        self.b.read(scores, spec.logit_cap, logits)
    }

    fn attention(&mut self, w: &AttentionWeights, x: &B::Rows) -> Result<B::Rows> {
        let queries = match &w.own {
            Some(own) => {
                let [queries, keys, values] =
                    self.linear(x, [w.q_proj, own.k_proj, own.v_proj.unwrap_or(own.k_proj)])?;
                let keys = self.position(w, keys, own.k_norm)?; // [row][K/V head][dimension]
                let values = self.optional_norm(values, own.v_norm)?;
                self.b.store(self.spans, w.attention.section, &keys, &values)?;
                queries
            }
            None => self.one_linear(x, w.q_proj)?,
        };
        let queries = self.position(w, queries, w.q_norm)?; // [row][query head][dimension]
        let mut mixed = self.b.attend(self.spans, w.attention, &queries)?;
        if let Some(gate) = w.output_gate {
            let opening = self.one_linear(x, gate)?;
            mixed = self.b.gate(Activation::Sigmoid, opening, &mixed)?;
        }
        self.one_linear(&mixed, w.o_proj)
    }

    fn recurrent(&mut self, w: &RecurrentWeights, x: &B::Rows) -> Result<B::Rows> {
        let [qkv, opening, a, b] = self.b.project(x, w.in_proj)?;
        let read = self.b.recur(self.spans, &w.recurrence, qkv, &a, &b)?; // [row][value head][dimension]
        let read = self.norm(&read, w.norm)?;
        let gated = self.b.gate(Activation::Silu, opening, &read)?;
        self.b.project(&gated, [w.out_proj]).map(|[out]| out)
    }

    fn feed_forward(&mut self, layer: &Layer, x: B::Rows) -> Result<B::Rows> {
        let input = self.norm(&x, layer.mlp_input_norm)?;
        let [opening, up] = self.linear(&input, [layer.gate_proj, layer.up_proj])?; // [row][MLP width]
        let gated = self.b.gate(self.weights.spec.family.activation, opening, &up)?;
        let down = self.one_linear(&gated, layer.down_proj)?;
        self.add_normed(x, down, layer.mlp_output_norm)
    }

    fn per_layer_inputs(&mut self, x: &B::Rows) -> Result<Option<B::Rows>> {
        let Some(w) = &self.weights.per_layer else { return Ok(None) };
        let own = self.b.embed(self.spans, w.embed_tokens)?;
        let own = self.b.scale(own, (w.width as f32).sqrt())?;
        let [projected] = self.b.project(x, [w.model_projection])?;
        let projected = self.b.scale(projected, 1.0 / (self.weights.spec.hidden as f32).sqrt())?;
        let both = self.add_normed(own, projected, Some(w.projection_norm))?;
        self.b.scale(both, std::f32::consts::FRAC_1_SQRT_2).map(Some)
    }

    /// Normalizes each head, if the family does, and turns it to its position.
    fn position(&mut self, w: &AttentionWeights, heads: B::Rows, norm: Option<VectorId>) -> Result<B::Rows> {
        let heads = self.optional_norm(heads, norm)?;
        match w.rope {
            Some(rope) => self.b.rotate(heads, rope, w.attention.section.head_dim),
            None => Ok(heads),
        }
    }

    fn linear<const N: usize>(&mut self, x: &B::Rows, linears: [Linear; N]) -> Result<[B::Rows; N]> {
        let mut outs = self.b.project(x, linears.map(|linear| linear.weight))?.map(Some);
        for (out, linear) in outs.iter_mut().zip(linears) {
            if let Some(bias) = linear.bias {
                *out = out.take().map(|rows| self.b.add_bias(rows, bias)).transpose()?;
            }
        }
        Ok(outs.map(|out| out.expect("each output was put back")))
    }

    fn one_linear(&mut self, x: &B::Rows, linear: Linear) -> Result<B::Rows> {
        self.linear(x, [linear]).map(|[out]| out)
    }

    fn norm(&mut self, x: &B::Rows, weight: VectorId) -> Result<B::Rows> {
        self.b.norm(x, weight, self.weights.spec.epsilon)
    }

    fn optional_norm(&mut self, x: B::Rows, weight: Option<VectorId>) -> Result<B::Rows> {
        match weight {
            Some(weight) => self.norm(&x, weight),
            None => Ok(x),
        }
    }

    fn add_normed(&mut self, x: B::Rows, y: B::Rows, weight: Option<VectorId>) -> Result<B::Rows> {
        let y = self.optional_norm(y, weight)?;
        self.b.add(x, &y)
    }
}
