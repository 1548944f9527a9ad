//! A GGUF header's settings, restated under the names that transformers uses, so that one parser serves both.
//!
//! The result is part of the fingerprint, down to the order of its keys.

use super::{Header, rope};
use crate::error::Result;
use crate::model::config::Config;
use crate::model::contents::Stored;
use crate::model::families::{Family, Layers};
use crate::model::spec::MOST_LAYERS;
use serde_json::Value;
use std::collections::BTreeMap;

/// Settings that differ only in name. A list gives each layer its own value.
const RENAMED: [(&str, &str); 25] = [
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.sliding_window", "sliding_window"),
    ("attention.shared_kv_layers", "num_kv_shared_layers"),
    ("embedding_length_per_layer_input", "hidden_size_per_layer_input"),
    ("final_logit_softcapping", "final_logit_softcapping"),
    ("attn_logit_softcapping", "attn_logit_softcapping"),
    ("expert_count", "num_experts"),
    ("expert_used_count", "num_experts_per_tok"),
    ("expert_feed_forward_length", "moe_intermediate_size"),
    ("expert_shared_feed_forward_length", "shared_expert_intermediate_size"),
    ("attention.scale", "attention_multiplier"),
    ("embedding_scale", "embedding_multiplier"),
    ("residual_scale", "residual_multiplier"),
    ("logit_scale", "logits_scaling"),
    ("full_attention_interval", "full_attention_interval"),
    ("ssm.conv_kernel", "linear_conv_kernel_dim"),
    ("ssm.state_size", "linear_key_head_dim"),
    ("ssm.group_count", "linear_num_key_heads"),
    ("ssm.time_step_rank", "linear_num_value_heads"),
];

/// GGUF doesn't store the attention scale. Of Gemma 3's sizes, only this one's differs from what its head size gives.
const LARGEST_GEMMA3_LAYERS: usize = 62;

/// Also takes from `tensors` those that aren't the decoder's weights.
pub fn config(header: &Header, tensors: &mut BTreeMap<String, Stored>) -> Result<Config> {
    let Outline { family, own, count } = outline(header, tensors)?;
    let mut out = Translation { own: &own, model: Config::default(), layers: vec![Config::default(); count] };
    out.model.set("model_type", family.name);
    out.model.set("num_hidden_layers", count);
    out.model.set("vocab_size", tensors.get("token_embd.weight").map(|table| table.shape[0]));
    out.model.set("tie_word_embeddings", !tensors.contains_key("output.weight"));
    out.copy_renamed();
    if own.optional_size("expert_count")?.is_some() {
        out.model.set("enable_moe_block", true);
        out.model.set("norm_topk_prob", true);
    }
    let head_dim = match own.optional_size("attention.key_length")? {
        Some(dim) => dim,
        None => width_per_head(&own)?,
    };
    out.model.set("head_dim", head_dim);
    match family.layers {
        Layers::MostRecur => out.describe_recurrent_layers()?,
        Layers::SomeUnrotated => out.describe_rotated_layers(),
        Layers::MostSlide => {
            out.describe_sliding_layers(family, tensors)?;
            let scalar = if family.name == "gemma3" && count == LARGEST_GEMMA3_LAYERS {
                width_per_head(&own)?
            } else {
                head_dim
            };
            out.model.set("query_pre_attn_scalar", scalar);
        }
        Layers::Full | Layers::Sliding | Layers::LaterSlide => {}
    }
    out.model.set("original_max_position_embeddings", own.optional_size("rope.scaling.original_context_length")?);
    out.model.set("rope_parameters", rope::parameters(&own, family, head_dim, tensors)?);
    Ok(out.into_config())
}

/// What can be told from a header alone.
pub struct Outline {
    family: &'static Family,
    /// The file's settings for its architecture.
    own: Config,
    /// Of layers.
    count: usize,
}

pub fn outline<T>(header: &Header, tensors: &mut BTreeMap<String, T>) -> Result<Outline> {
    refuse_accessory(header)?;
    let architecture: String = header.settings.need("general.architecture")?;
    let family = Family::of_gguf(&architecture)?;
    let own = header.settings_under(&format!("{architecture}."));
    let count = keep_decoder_layers(&own, tensors)?;
    Ok(Outline { family, own, count })
}

/// Repositories keep these beside their models.
fn refuse_accessory(header: &Header) -> Result<()> {
    let is = |key: &str, value: &str| header.settings.0.get(key).is_some_and(|own| own == value);
    let what = if is("general.type", "mmproj") || is("general.architecture", "clip") {
        "a vision projector"
    } else if is("general.type", "adapter") {
        "a LoRA adapter"
    } else if is("general.type", "imatrix") {
        "an importance matrix"
    } else {
        return Ok(());
    };
    Err(error!(Model, "this file is {what}, not a model").with_hint("give the model's own .gguf file"))
}

/// Layers that predict further tokens come last, and aren't used. Drops their tensors, and counts the other layers.
fn keep_decoder_layers<T>(own: &Config, tensors: &mut BTreeMap<String, T>) -> Result<usize> {
    let all = own.size("block_count")?;
    let count = all.saturating_sub(own.optional_size("nextn_predict_layers")?.unwrap_or(0));
    ensure!(count <= MOST_LAYERS, own.unsupported("block_count"));
    if count < all {
        tensors.retain(|name, _| layer_of(name).is_none_or(|layer| layer < count));
    }
    Ok(count)
}

fn layer_of(tensor: &str) -> Option<usize> {
    tensor.strip_prefix("blk.")?.split('.').next()?.parse().ok()
}

fn width_per_head(own: &Config) -> Result<usize> {
    Ok(own.size("embedding_length")? / own.size("attention.head_count")?)
}

/// A configuration that is being written.
struct Translation<'a> {
    /// The file's settings for its architecture.
    own: &'a Config,
    model: Config,
    layers: Vec<Config>,
}

impl Translation<'_> {
    fn copy_renamed(&mut self) {
        for (from, to) in RENAMED {
            match self.own.0.get(from) {
                Some(Value::Array(each)) => {
                    for (layer, value) in self.layers.iter_mut().zip(each) {
                        layer.set(to, value.clone());
                    }
                }
                Some(value) => self.model.set(to, value.clone()),
                None => {}
            }
        }
    }

    fn describe_recurrent_layers(&mut self) -> Result<()> {
        let recurrent = self.flags("attention.recurrent_layers");
        let types = recurrent.map(|flags| self.layer_types(&flags, "linear_attention"));
        self.model.set("layer_types", types);
        let value_dim = self.own.size("ssm.inner_size")? / self.own.size("ssm.time_step_rank")?;
        self.model.set("linear_value_head_dim", value_dim);
        self.model.set("linear_value_heads_cycle", true);
        Ok(())
    }

    fn describe_rotated_layers(&mut self) {
        let rotated = self.flags("attention.rope_pattern");
        let numbers: Option<Vec<u8>> = rotated.map(|flags| flags.into_iter().map(u8::from).collect());
        self.model.set("no_rope_layers", numbers);
    }

    fn describe_sliding_layers(&mut self, family: &Family, tensors: &BTreeMap<String, Stored>) -> Result<()> {
        let sliding = self.sliding_flags(family)?;
        for (index, (layer, &slides)) in self.layers.iter_mut().zip(&sliding).enumerate() {
            if slides && let Some(dim) = self.own.0.get("attention.key_length_swa") {
                layer.set("head_dim", dim.clone());
            }
            let has_values = tensors.contains_key(&format!("blk.{index}.attn_v.weight"));
            layer.set("attention_k_eq_v", family.value_norm && !has_values);
        }
        self.model.set("layer_types", self.layer_types(&sliding, "sliding_attention"));
        Ok(())
    }

    /// The pattern is a flag for each layer, or the length of a period that ends in a full layer.
    fn sliding_flags(&self, family: &Family) -> Result<Vec<bool>> {
        const PATTERN: &str = "attention.sliding_window_pattern";
        if let Some(flags) = self.flags(PATTERN) {
            return Ok(flags);
        }
        if self.own.optional_size("attention.sliding_window")?.is_none() {
            return Ok(vec![false; self.layers.len()]);
        }
        let usual = family.usual_settings().size("sliding_window_pattern")?;
        let period = self.own.optional_size(PATTERN)?.unwrap_or(usual);
        Ok((1..=self.layers.len()).map(|number| !number.is_multiple_of(period)).collect())
    }

    /// A list with a truth value for each layer.
    fn flags(&self, key: &str) -> Option<Vec<bool>> {
        let list = self.own.0.get(key)?.as_array()?;
        Some(list.iter().map(|flag| *flag == true || *flag == 1).collect())
    }

    fn layer_types(&self, flags: &[bool], flagged_type: &str) -> Value {
        let flags = flags.iter().take(self.layers.len());
        flags.map(|&flag| if flag { flagged_type } else { "full_attention" }).collect()
    }

    fn into_config(mut self) -> Config {
        let numbered = self.layers.into_iter().enumerate().map(|(index, layer)| (index.to_string(), layer.0));
        self.model.set("per_layer_config", numbered.collect::<Value>());
        self.model
    }
}
