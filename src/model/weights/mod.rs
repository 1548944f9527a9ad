//! The weights of the one decoder, as handles into a back end. Fields carry the checkpoint's names.
//!
//! Their `Debug` form is part of the fingerprint.

mod feed_forward;
mod loading;
mod reader;

pub use loading::Loaded;

use super::spec::{Rotations, Spec};
use crate::backend::{Attention, Experts, MatrixId, Recurrence, VectorId};

#[derive(Debug)]
pub struct Weights {
    pub spec: Spec,
    pub(super) embed_tokens: MatrixId,
    pub(super) per_layer: Option<PerLayerInputs>,
    pub(super) layers: Vec<Layer>,
    pub(super) norm: VectorId,
    pub(super) lm_head: MatrixId,
}

/// An extra embedding for each layer, made once for a step.
#[derive(Debug)]
pub struct PerLayerInputs {
    pub width: usize,
    pub embed_tokens: MatrixId,
    pub model_projection: MatrixId,
    pub projection_norm: VectorId,
}

#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub weight: MatrixId,
    pub bias: Option<VectorId>,
}

#[derive(Debug)]
pub struct Layer {
    pub input_norm: VectorId,
    pub mixer: Mixer,
    pub mixer_output_norm: Option<VectorId>,
    pub mlp_input_norm: VectorId,
    pub feed_forward: FeedForward,
    pub mlp_output_norm: Option<VectorId>,
    pub per_layer: Option<PerLayerGate>,
    pub scalar: Option<f32>,
}

#[derive(Debug)]
pub enum FeedForward {
    Dense(Mlp),
    Sparse(Sparse),
}

#[derive(Debug)]
pub struct Mlp {
    pub gate_proj: Linear,
    pub up_proj: Linear,
    pub down_proj: Linear,
}

#[derive(Debug)]
pub struct Sparse {
    pub router: Linear,
    pub experts: Experts,
    pub companion: Option<CompanionWeights>,
}

/// What every row goes through beside its experts.
#[derive(Debug)]
pub enum CompanionWeights {
    SharedExpert { mlp: Mlp, gate: MatrixId },
    DenseMlp { mlp: Mlp, norms: BranchNorms },
}

/// The norms of a layer in which an MLP and the experts are branches side by side.
#[derive(Debug)]
pub struct BranchNorms {
    pub mlp_output: VectorId,
    pub router_input: VectorId,
    pub experts_input: VectorId,
    pub experts_output: VectorId,
}

/// How a layer takes in its part of the [`PerLayerInputs`].
#[derive(Debug)]
pub struct PerLayerGate {
    pub width: usize,
    pub input_gate: MatrixId,
    pub projection: MatrixId,
    pub norm: VectorId,
}

#[derive(Debug)]
pub enum Mixer {
    Attention(AttentionWeights),
    Recurrent(RecurrentWeights),
}

#[derive(Debug)]
pub struct AttentionWeights {
    pub attention: Attention,
    pub rope: Option<Rotations>,
    pub q_proj: Linear,
    pub q_norm: Option<VectorId>,
    pub sinks: Option<VectorId>,
    pub output_gate: Option<Linear>,
    /// Absent where the layer reads an earlier layer's K/V.
    pub own: Option<KeysAndValues>,
    pub o_proj: Linear,
}

#[derive(Debug)]
pub struct KeysAndValues {
    pub k_proj: Linear,
    pub k_norm: Option<VectorId>,
    /// Absent where the keys' projection serves for both.
    pub v_proj: Option<Linear>,
    pub v_norm: Option<VectorId>,
}

#[derive(Debug)]
pub struct RecurrentWeights {
    pub recurrence: Recurrence,
    /// Queries, keys and values together; the output's gate; and the raw gates `a` and `b`.
    pub in_proj: [MatrixId; 4],
    pub norm: VectorId,
    pub out_proj: MatrixId,
}

impl Weights {
    pub fn has_experts(&self) -> bool {
        self.layers.iter().any(|layer| matches!(layer.feed_forward, FeedForward::Sparse(_)))
    }

    /// Matrices of the sizes that one token leaves unread: tables that it takes only a row of, and most experts.
    pub fn unread(&self) -> impl Iterator<Item = MatrixId> {
        let untied = if self.spec.tied { None } else { Some(self.embed_tokens) };
        let per_layer = self.per_layer.as_ref().map(|inputs| inputs.embed_tokens);
        let experts = self.layers.iter().filter_map(|layer| match &layer.feed_forward {
            FeedForward::Sparse(sparse) => Some(&sparse.experts),
            FeedForward::Dense(_) => None,
        });
        untied.into_iter().chain(per_layer).chain(experts.flat_map(Experts::unread))
    }
}
