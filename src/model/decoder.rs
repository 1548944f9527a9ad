//! The forward pass of every family, on any back end.

use super::weights::{
    AttentionWeights, CompanionWeights, FeedForward, Layer, Linear, Mixer, Mlp, RecurrentWeights, Sparse, Weights,
};
use crate::backend::{Activation, Backend, Layout, VectorId, in_passes, shift};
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
        in_passes(&mut self.backend, spans, abandon, logits, |backend, spans| {
            self.weights.forward(backend, spans, abandon)
        })
    }

    fn shifted_page(&mut self, pages: &[Slot], len: usize, erased: Range<usize>, index: usize) -> Result<Bytes> {
        shift::shifted_page(self.backend.slots(), &self.layout, pages, len, erased, index)
    }
}

impl Weights {
    /// One pass through the layers. It gives the logits of the rows that want them, if any do.
    pub fn forward<B: Backend>(
        &self,
        backend: &mut B,
        spans: &[Span],
        abandon: &dyn Fn() -> bool,
    ) -> Result<Option<B::Rows>> {
        Pass { backend, weights: self, spans }.run(abandon)
    }
}

/// The way through the layers of a step's rows, or of as many as the back end takes at once.
struct Pass<'a, B> {
    backend: &'a mut B,
    weights: &'a Weights,
    spans: &'a [Span<'a>],
}

impl<B: Backend> Pass<'_, B> {
    fn run(&mut self, abandon: &dyn Fn() -> bool) -> Result<Option<B::Rows>> {
        let weights = self.weights;
        let spec = &weights.spec;
        let embeddings = self.backend.embed(self.spans, weights.embed_tokens)?;
        let mut x = self.optional_scale(embeddings, spec.factors.embeddings)?; // [row][hidden]
        let mut per_layer = self.per_layer_inputs(&x)?; // [row][layer][width]

        for (index, layer) in weights.layers.iter().enumerate() {
            if abandon() {
                return Err(Error::interrupted());
            }
            x = self.mixer(layer, x)?;

            // From here on no row leaves a trace in K/V, so only those that need logits go on.
            if index + 1 == weights.layers.len() {
                if self.spans.iter().all(|span| span.wanted == 0) {
                    return Ok(None);
                }
                x = self.backend.wanted(self.spans, &x)?;
                if let Some(all) = &mut per_layer {
                    *all = self.backend.wanted(self.spans, all)?;
                }
            }
            x = self.feed_forward(layer, x)?;
            if let Some(all) = &per_layer {
                x = self.add_per_layer_input(x, all, index)?;
            }
            x = self.optional_scale(x, layer.scalar)?;
        }

        let x = self.norm(&x, weights.norm)?;
        let [scores] = self.backend.project(&x, [weights.lm_head])?; // [wanted row][vocabulary]
        let scores = self.optional_scale(scores, spec.factors.logits)?;
        match spec.logit_cap {
            Some(cap) => self.backend.soft_cap(scores, cap).map(Some),
            None => Ok(Some(scores)),
        }
    }

    fn mixer(&mut self, layer: &Layer, x: B::Rows) -> Result<B::Rows> {
        let input = self.norm(&x, layer.input_norm)?;
        let (mixed, output) = match &layer.mixer {
            Mixer::Attention(w) => (self.attention(w, &input)?, w.o_proj),
            Mixer::Recurrent(w) => (self.recurrent(w, &input)?, Linear { weight: w.out_proj, bias: None }),
        };
        self.add_projected(x, &mixed, output, layer.mixer_output_norm)
    }

    fn attention(&mut self, w: &AttentionWeights, x: &B::Rows) -> Result<B::Rows> {
        let queries = match &w.own {
            Some(own) => {
                let v_proj = own.v_proj.unwrap_or(own.k_proj);
                let [queries, keys, values] = self.linear(x, [w.q_proj, own.k_proj, v_proj])?;
                let keys = self.optional_norm(keys, own.k_norm)?; // [row][K/V head][dimension]
                let values = self.optional_norm(values, own.v_norm)?;
                self.backend.store(self.spans, w.attention.section, w.rope.map(|rope| rope.keys), keys, &values)?;
                queries
            }
            None => self.one_linear(x, w.q_proj)?,
        };
        let queries = self.optional_norm(queries, w.q_norm)?; // [row][query head][dimension]
        let rope = w.rope.map(|rope| rope.queries);
        let mut mixed = self.backend.attend(self.spans, w.attention, rope, w.sinks, queries)?;
        if let Some(gate) = w.output_gate {
            let opening = self.one_linear(x, gate)?;
            mixed = self.backend.gate(Activation::Sigmoid, opening, &mixed)?;
        }
        Ok(mixed)
    }

    fn recurrent(&mut self, w: &RecurrentWeights, x: &B::Rows) -> Result<B::Rows> {
        let [qkv, opening, a, b] = self.backend.project(x, w.in_proj)?;
        let read = self.backend.recur(self.spans, &w.recurrence, qkv, &a, &b)?; // [row][value head][dimension]
        let read = self.norm(&read, w.norm)?;
        self.backend.gate(Activation::Silu, opening, &read)
    }

    fn feed_forward(&mut self, layer: &Layer, x: B::Rows) -> Result<B::Rows> {
        let input = self.norm(&x, layer.mlp_input_norm)?;
        match &layer.feed_forward {
            FeedForward::Dense(mlp) => {
                let gated = self.widen(mlp, &input)?;
                self.add_projected(x, &gated, mlp.down_proj, layer.mlp_output_norm)
            }
            FeedForward::Sparse(sparse) => {
                let out = self.sparse(sparse, &x, &input)?;
                self.add_residual(x, out, layer.mlp_output_norm)
            }
        }
    }

    fn mlp(&mut self, w: &Mlp, x: &B::Rows) -> Result<B::Rows> {
        let gated = self.widen(w, x)?;
        self.one_linear(&gated, w.down_proj)
    }

    /// An MLP up to its last projection.
    fn widen(&mut self, w: &Mlp, x: &B::Rows) -> Result<B::Rows> {
        let [opening, up] = self.linear(x, [w.gate_proj, w.up_proj])?; // [row][MLP width]
        self.backend.gate(self.weights.spec.family.activation, opening, &up)
    }

    /// `input` is `x` after the layer's norm.
    fn sparse(&mut self, w: &Sparse, x: &B::Rows, input: &B::Rows) -> Result<B::Rows> {
        match &w.companion {
            None => self.experts(w, input, input),
            Some(CompanionWeights::SharedExpert { mlp, gate }) => {
                let shared = self.mlp(mlp, input)?;
                let [opening] = self.backend.project(input, [*gate])?; // [row][1]
                let shared = self.backend.gate_rows(&opening, shared)?;
                let chosen = self.experts(w, input, input)?;
                self.backend.add(chosen, &shared)
            }
            Some(CompanionWeights::DenseMlp { mlp, norms }) => {
                let dense = self.mlp(mlp, input)?;
                let dense = self.norm(&dense, norms.mlp_output)?;
                let for_router = self.norm(x, norms.router_input)?;
                let for_experts = self.norm(x, norms.experts_input)?;
                let chosen = self.experts(w, &for_router, &for_experts)?;
                self.add_normed(dense, chosen, Some(norms.experts_output))
            }
        }
    }

    fn experts(&mut self, w: &Sparse, for_router: &B::Rows, x: &B::Rows) -> Result<B::Rows> {
        let scores = self.one_linear(for_router, w.router)?; // [row][expert]
        self.backend.consult(&w.experts, &scores, x)
    }

    fn per_layer_inputs(&mut self, x: &B::Rows) -> Result<Option<B::Rows>> {
        let Some(w) = &self.weights.per_layer else { return Ok(None) };
        let own = self.backend.embed(self.spans, w.embed_tokens)?;
        let own = self.backend.scale(own, (w.width as f32).sqrt())?;
        let [projected] = self.backend.project(x, [w.model_projection])?;
        let projected = self.backend.scale(projected, 1.0 / (self.weights.spec.hidden as f32).sqrt())?;
        let both = self.add_normed(own, projected, Some(w.projection_norm))?;
        self.backend.scale(both, std::f32::consts::FRAC_1_SQRT_2).map(Some)
    }

    fn add_per_layer_input(&mut self, x: B::Rows, all: &B::Rows, index: usize) -> Result<B::Rows> {
        let weights = self.weights;
        let Some(w) = &weights.layers[index].per_layer else { return Ok(x) };
        let own = self.backend.columns(all, index * w.width..(index + 1) * w.width)?; // [row][width]
        let [opening] = self.backend.project(&x, [w.input_gate])?;
        let gated = self.backend.gate(weights.spec.family.activation, opening, &own)?;
        let [out] = self.backend.project(&gated, [w.projection])?;
        self.add_normed(x, out, Some(w.norm))
    }

    fn linear<const N: usize>(&mut self, x: &B::Rows, linears: [Linear; N]) -> Result<[B::Rows; N]> {
        let mut outs = self.backend.project(x, linears.map(|linear| linear.weight))?.map(Some);
        for (out, linear) in outs.iter_mut().zip(linears) {
            if let Some(bias) = linear.bias
                && let Some(rows) = out.take()
            {
                *out = Some(self.backend.add_bias(rows, bias)?);
            }
        }
        Ok(outs.map(|out| out.expect("each output was put back")))
    }

    fn one_linear(&mut self, x: &B::Rows, linear: Linear) -> Result<B::Rows> {
        let [out] = self.linear(x, [linear])?;
        Ok(out)
    }

    fn norm(&mut self, x: &B::Rows, weight: VectorId) -> Result<B::Rows> {
        self.backend.norm(x, weight, self.weights.spec.epsilon)
    }

    fn optional_norm(&mut self, x: B::Rows, weight: Option<VectorId>) -> Result<B::Rows> {
        match weight {
            Some(weight) => self.norm(&x, weight),
            None => Ok(x),
        }
    }

    fn optional_scale(&mut self, x: B::Rows, factor: Option<f32>) -> Result<B::Rows> {
        match factor {
            Some(factor) => self.backend.scale(x, factor),
            None => Ok(x),
        }
    }

    /// Takes `y` through the last projection of attention or the MLP, and adds that.
    fn add_projected(&mut self, x: B::Rows, y: &B::Rows, last: Linear, norm: Option<VectorId>) -> Result<B::Rows> {
        if last.bias.is_none() && norm.is_none() && self.weights.spec.factors.residuals.is_none() {
            return self.backend.project_onto(x, y, last.weight);
        }
        let y = self.one_linear(y, last)?;
        self.add_residual(x, y, norm)
    }

    /// Adds what attention or the MLP gave.
    fn add_residual(&mut self, x: B::Rows, y: B::Rows, norm: Option<VectorId>) -> Result<B::Rows> {
        let y = self.optional_scale(y, self.weights.spec.factors.residuals)?;
        self.add_normed(x, y, norm)
    }

    fn add_normed(&mut self, x: B::Rows, y: B::Rows, weight: Option<VectorId>) -> Result<B::Rows> {
        let y = self.optional_norm(y, weight)?;
        self.backend.add(x, &y)
    }
}
