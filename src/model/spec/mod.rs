//! A model's structure, worked out from its configuration and its family.

mod layers;
mod refusals;
mod rope;

use super::config::Config;
use super::families::Family;
use crate::backend::{Delta, RopeId};
use crate::error::Result;
use layers::{LayerType, is_turned, layer_config, layer_types};
use refusals::refuse_unimplemented;

const LARGEST_HEAD: usize = 4096;

#[derive(Debug)]
pub struct Spec {
    pub(super) family: &'static Family,
    pub vocabulary: usize,
    /// The most positions that the model was made for.
    pub context: usize,
    pub(super) hidden: usize,
    pub(super) epsilon: f32,
    pub(super) tied: bool,
    pub(super) attention_bias: bool,
    pub(super) mlp_bias: bool,
    pub(super) logit_cap: Option<f32>,
    /// The width of the extra embedding that each layer gets.
    pub(super) per_layer_input: Option<usize>,
    pub(super) ropes: Vec<Vec<f32>>,
    pub(super) layers: Vec<LayerSpec>,
}

#[derive(Clone, Copy, Debug)]
pub struct LayerSpec {
    pub mixer: MixerSpec,
    pub mlp_width: usize,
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
    pub rope: Option<RopeId>,
    /// The earlier layer whose K/V this one reads, having none of its own.
    pub shares: Option<usize>,
    pub values_are_keys: bool,
}

impl Spec {
    pub fn parse(config: &Config) -> Result<Self> {
        let family = Family::of(config)?;
        let config =
            &config.clone().with_defaults(serde_json::from_str(family.defaults).expect("the defaults are valid"));
        refuse_unimplemented(config, family)?;
        let mut spec = Self {
            family,
            vocabulary: config.size("vocab_size")?,
            context: config.size("max_position_embeddings")?,
            hidden: config.size("hidden_size")?,
            epsilon: config.optional_positive("rms_norm_eps")?.unwrap_or(1e-6),
            tied: config.flag("tie_word_embeddings")?,
            attention_bias: config.flag("attention_bias")?,
            mlp_bias: config.flag("mlp_bias")?,
            logit_cap: config.optional_positive("final_logit_softcapping")?,
            per_layer_input: config.optional_size("hidden_size_per_layer_input")?,
            ropes: Vec::new(),
            layers: Vec::new(),
        };
        let types = layer_types(config, family)?;
        let owners = types.len().saturating_sub(config.optional_size("num_kv_shared_layers")?.unwrap_or(0));
        for (index, &kind) in types.iter().enumerate() {
            let own = layer_config(config, index, kind)?;
            let owner = || {
                types[..owners]
                    .iter()
                    .rposition(|&other| other == kind)
                    .ok_or_else(|| config.unsupported("num_kv_shared_layers"))
            };
            let shares = (index >= owners).then(owner).transpose()?;
            let mixer = match kind {
                LayerType::Recurrent => MixerSpec::Recurrent(delta(&own)?),
                _ => MixerSpec::Attention(spec.attention(&own, index, kind == LayerType::Sliding, shares)?),
            };
            let doubled = shares.is_some() && config.flag("use_double_wide_mlp")?;
            spec.layers.push(LayerSpec { mixer, mlp_width: own.size("intermediate_size")? << usize::from(doubled) });
        }
        Ok(spec)
    }

    fn attention(
        &mut self,
        config: &Config,
        index: usize,
        sliding: bool,
        shares: Option<usize>,
    ) -> Result<AttentionSpec> {
        let heads = config.size("num_attention_heads")?;
        let kv_heads = config.optional_size("num_key_value_heads")?.unwrap_or(heads);
        let head_dim = config.optional_size("head_dim")?.unwrap_or(self.hidden / heads);
        if heads % kv_heads != 0 || !(2..=LARGEST_HEAD).contains(&head_dim) {
            return Err(config.unsupported(if heads % kv_heads != 0 { "num_key_value_heads" } else { "head_dim" }));
        }
        let mut rope = None;
        if is_turned(config, self.family, index)? {
            let frequencies = rope::frequencies(config, sliding, head_dim)?;
            if !self.ropes.contains(&frequencies) {
                self.ropes.push(frequencies.clone());
            }
            rope = self.ropes.iter().position(|known| *known == frequencies).map(RopeId);
        }
        let scalar = config.optional_positive("query_pre_attn_scalar")?.unwrap_or(head_dim as f32);
        Ok(AttentionSpec {
            heads,
            kv_heads,
            head_dim,
            scale: if self.family.value_norm { 1.0 } else { 1.0 / scalar.sqrt() },
            window: sliding.then(|| config.size("sliding_window")).transpose()?,
            rope,
            shares,
            values_are_keys: !sliding && config.flag("attention_k_eq_v")?,
        })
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
    let checks = [
        ("linear_num_value_heads", delta.value_heads.is_multiple_of(delta.key_heads)),
        ("linear_key_head_dim", delta.key_dim <= LARGEST_HEAD),
        ("linear_value_head_dim", delta.value_dim <= LARGEST_HEAD && delta.value_dim.is_multiple_of(8)),
        ("linear_conv_kernel_dim", (2..=64).contains(&delta.taps)),
    ];
    checks.into_iter().find(|(_, holds)| !holds).map_or(Ok(delta), |(key, _)| Err(config.unsupported(key)))
}
