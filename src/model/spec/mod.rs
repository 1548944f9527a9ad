//! A model's structure, worked out from its configuration and its family.

mod feed_forward;
mod layers;
mod refusals;
mod rope;

pub use feed_forward::{FeedForwardSpec, SparseSpec};
pub use layers::MOST_LAYERS;
pub use rope::USUAL_THETA;

use super::config::Config;
use super::families::Family;
use crate::backend::{Delta, Rope, RopeId};
use crate::error::Result;
use layers::{LayerType, is_rotated, kv_owners, layer_config, layer_types, shared_layer};
use refusals::refuse_unimplemented;

const LARGEST_HEAD: usize = 4096;
const MOST_TAPS: usize = 64;
const USUAL_EPSILON: f32 = 1e-6;

#[derive(Debug)]
pub struct Spec {
    pub(super) family: &'static Family,
    pub vocabulary: usize,
    /// The most positions that the model was made for.
    pub context: usize,
    pub(super) hidden: usize,
    pub(super) epsilon: f32,
    pub(super) tied: bool,
    pub(super) attention_bias: Bias,
    pub(super) mlp_bias: Bias,
    pub(super) factors: Factors,
    pub(super) logit_cap: Option<f32>,
    /// The width of the extra embedding that each layer gets.
    pub(super) per_layer_input: Option<usize>,
    pub(super) ropes: Vec<Rope>,
    pub(super) layers: Vec<LayerSpec>,
}

impl Spec {
    pub fn family_name(&self) -> &'static str {
        self.family.name
    }
}

/// What some activations are multiplied by.
#[derive(Clone, Copy, Debug)]
pub struct Factors {
    pub embeddings: Option<f32>,
    /// For what attention and the MLP add to a row.
    pub residuals: Option<f32>,
    pub logits: Option<f32>,
}

#[derive(Clone, Copy, Debug)]
pub struct LayerSpec {
    pub mixer: MixerSpec,
    pub feed_forward: FeedForwardSpec,
}

#[derive(Clone, Copy, Debug)]
pub enum MixerSpec {
    Attention(AttentionSpec),
    Recurrent(Delta),
}

#[derive(Clone, Copy, Debug)]
pub struct AttentionSpec {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    pub scale: f32,
    pub window: Option<usize>,
    pub rope: Option<Rotations>,
    /// The earlier layer whose K/V this one reads, having none of its own.
    pub shares: Option<usize>,
    pub values_are_keys: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Rotations {
    pub queries: RopeId,
    pub keys: RopeId,
}

/// What the configuration says of some matrices' biases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bias {
    Required,
    /// There is none, unless a GGUF file stores one: that format has no setting for biases.
    Unstated,
}

/// Where a layer stands among the others.
#[derive(Clone, Copy)]
struct Place {
    index: usize,
    kind: LayerType,
    shares: Option<usize>,
}

impl Spec {
    /// `wanted_context` counts only as far as the model allows.
    pub fn parse(config: &Config, wanted_context: usize) -> Result<Self> {
        let family = Family::of(config)?;
        let config = &config.clone().with_json_defaults(family.defaults);
        refuse_unimplemented(config, family)?;
        let mut spec = Self {
            family,
            vocabulary: config.size("vocab_size")?,
            context: rope::longest_context(config)?,
            hidden: config.size("hidden_size")?,
            epsilon: config.optional_positive("rms_norm_eps")?.unwrap_or(USUAL_EPSILON),
            tied: config.flag("tie_word_embeddings")?,
            attention_bias: Bias::read(config, "attention_bias")?,
            mlp_bias: Bias::read(config, "mlp_bias")?,
            factors: Factors::read(config, family)?,
            logit_cap: config.optional_positive("final_logit_softcapping")?,
            per_layer_input: config.optional_size("hidden_size_per_layer_input")?,
            ropes: Vec::new(),
            layers: Vec::new(),
        };
        let types = layer_types(config, family)?;
        let owners = kv_owners(config, &types)?;
        for (index, &kind) in types.iter().enumerate() {
            let place = Place { index, kind, shares: shared_layer(config, owners, index, kind)? };
            let layer = spec.layer(&layer_config(config, index, kind)?, place, wanted_context.min(spec.context))?;
            spec.layers.push(layer);
        }
        Ok(spec)
    }

    fn layer(&mut self, config: &Config, place: Place, context: usize) -> Result<LayerSpec> {
        let mixer = match place.kind {
            LayerType::Recurrent => MixerSpec::Recurrent(delta(config)?),
            LayerType::Full | LayerType::Sliding => MixerSpec::Attention(self.attention(config, place, context)?),
        };
        let feed_forward = feed_forward::read(config, self.family, place.index, place.shares.is_some())?;
        Ok(LayerSpec { mixer, feed_forward })
    }

    fn attention(&mut self, config: &Config, place: Place, context: usize) -> Result<AttentionSpec> {
        let Place { index, kind, shares } = place;
        let heads = config.size("num_attention_heads")?;
        let kv_heads = config.optional_size("num_key_value_heads")?.unwrap_or(heads);
        let head_dim = config.optional_size("head_dim")?.unwrap_or(self.hidden / heads);
        ensure!(heads.is_multiple_of(kv_heads), config.unsupported("num_key_value_heads"));
        ensure!((2..=LARGEST_HEAD).contains(&head_dim), config.unsupported("head_dim"));

        let rope = if is_rotated(config, self.family, index)? {
            let for_queries = rope::read(config, kind, head_dim, context)?;
            let for_keys = Rope { growth: None, ..for_queries.clone() };
            Some(Rotations { keys: self.rope_id(for_keys), queries: self.rope_id(for_queries) })
        } else {
            None
        };
        let slides = kind == LayerType::Sliding;
        Ok(AttentionSpec {
            heads,
            kv_heads,
            head_dim,
            scale: score_scale(config, self.family, head_dim)?,
            window: if slides { Some(config.size("sliding_window")?) } else { None },
            rope,
            shares,
            values_are_keys: !slides && config.flag("attention_k_eq_v")?,
        })
    }

    /// Layers with the same rotary embedding share it.
    fn rope_id(&mut self, rope: Rope) -> RopeId {
        if let Some(index) = self.ropes.iter().position(|known| *known == rope) {
            return RopeId(index);
        }
        self.ropes.push(rope);
        RopeId(self.ropes.len() - 1)
    }
}

impl Factors {
    fn read(config: &Config, family: &Family) -> Result<Self> {
        if family.multipliers {
            return Ok(Self {
                embeddings: config.optional_positive("embedding_multiplier")?,
                residuals: config.optional_positive("residual_multiplier")?,
                logits: config.optional_positive("logits_scaling")?.map(f32::recip),
            });
        }
        let root_of_width = (config.size("hidden_size")? as f32).sqrt();
        Ok(Self { embeddings: family.scaled_embeddings.then_some(root_of_width), residuals: None, logits: None })
    }
}

/// What attention's scores are multiplied by.
fn score_scale(config: &Config, family: &Family, head_dim: usize) -> Result<f32> {
    if family.multipliers {
        return Ok(config.optional_positive("attention_multiplier")?.unwrap_or(1.0));
    }
    let scalar = config.optional_positive("query_pre_attn_scalar")?.unwrap_or(head_dim as f32);
    Ok(if family.value_norm { 1.0 } else { 1.0 / scalar.sqrt() })
}

impl Bias {
    fn read(config: &Config, key: &str) -> Result<Self> {
        Ok(if config.flag(key)? { Self::Required } else { Self::Unstated })
    }
}

fn delta(config: &Config) -> Result<Delta> {
    let delta = Delta {
        key_heads: config.size("linear_num_key_heads")?,
        value_heads: config.size("linear_num_value_heads")?,
        key_dim: config.size("linear_key_head_dim")?,
        value_dim: config.size("linear_value_head_dim")?,
        taps: config.size("linear_conv_kernel_dim")?,
        cycled: config.flag("linear_value_heads_cycle")?,
    };
    ensure!(delta.value_heads.is_multiple_of(delta.key_heads), config.unsupported("linear_num_value_heads"));
    ensure!(delta.key_dim <= LARGEST_HEAD, config.unsupported("linear_key_head_dim"));
    ensure!(
        delta.value_dim <= LARGEST_HEAD && delta.value_dim.is_multiple_of(Delta::VALUE_DIM_MULTIPLE),
        config.unsupported("linear_value_head_dim")
    );
    ensure!((2..=MOST_TAPS).contains(&delta.taps), config.unsupported("linear_conv_kernel_dim"));
    Ok(delta)
}
