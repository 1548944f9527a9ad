//! A GGUF header's settings, restated under the names that transformers uses, so that one parser serves both.

use super::Header;
use crate::error::Result;
use crate::model::config::Config;
use crate::model::contents::Stored;
use crate::model::families::{Family, Layers};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// Settings that differ only in name. A list gives each layer its own value.
const RENAMED: [(&str, &str); 18] = [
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
    ("full_attention_interval", "full_attention_interval"),
    ("ssm.conv_kernel", "linear_conv_kernel_dim"),
    ("ssm.state_size", "linear_key_head_dim"),
    ("ssm.group_count", "linear_num_key_heads"),
    ("ssm.time_step_rank", "linear_num_value_heads"),
];

impl Header {
    /// Also takes from `tensors` those that aren't the decoder's weights.
    pub fn config(&self, tensors: &mut BTreeMap<String, Stored>) -> Result<Config> {
        let architecture: String = self.settings.need("general.architecture")?;
        let family = Family::of_gguf(&architecture)?;
        let parts = self.settings.optional_size("split.count")?.unwrap_or(1);
        ensure!(
            parts == 1,
            error!(Model, "this is one of {parts} parts").with_hint("join them with `llama-gguf-split --merge`")
        );
        let own_key = |(key, value): (&String, &Value)| {
            Some((key.strip_prefix(&architecture)?.strip_prefix('.')?.into(), value.clone()))
        };
        let own = Config(self.settings.0.iter().filter_map(own_key).collect());

        // Layers that predict further tokens come last, and aren't used.
        let count = own.size("block_count")?.saturating_sub(own.optional_size("nextn_predict_layers")?.unwrap_or(0));
        ensure!(
            count <= tensors.len(),
            error!(Model, "the file names {count} layers but has {} tensors", tensors.len()).with_hint("get it again")
        );
        if count < own.size("block_count")? {
            let layer = |name: &str| name.strip_prefix("blk.")?.split('.').next()?.parse::<usize>().ok();
            tensors.retain(|name, _| layer(name).is_none_or(|layer| layer < count));
        }

        let mut config = Config::default();
        let mut layers = vec![Map::new(); count];
        let mut set = |key: &str, value: Value| config.0.insert(key.into(), value);
        set("model_type", family.name.into());
        set("num_hidden_layers", count.into());
        set("vocab_size", json!(tensors.get("token_embd.weight").map(|table| table.shape[0])));
        set("tie_word_embeddings", (!tensors.contains_key("output.weight")).into());
        for (from, to) in RENAMED {
            match own.0.get(from) {
                Some(Value::Array(each)) => {
                    layers.iter_mut().zip(each).for_each(|(layer, value)| drop(layer.insert(to.into(), value.clone())))
                }
                Some(value) => drop(set(to, value.clone())),
                None => {}
            }
        }

        let flags = |key: &str| {
            own.0
                .get(key)
                .and_then(Value::as_array)
                .map(|flags| flags.iter().map(|flag| *flag == true || *flag == 1).collect::<Vec<_>>())
        };
        let types = |flags: Vec<bool>, kind: &str| {
            flags.iter().take(count).map(|&flag| if flag { kind } else { "full_attention" }).collect::<Value>()
        };
        let head_dim = match own.optional_size("attention.key_length")? {
            Some(dim) => dim,
            None => own.size("embedding_length")? / own.size("attention.head_count")?,
        };
        set("head_dim", head_dim.into());
        match family.layers {
            Layers::MostRecur => {
                set(
                    "layer_types",
                    json!(flags("attention.recurrent_layers").map(|flags| types(flags, "linear_attention"))),
                );
                set("linear_value_head_dim", (own.size("ssm.inner_size")? / own.size("ssm.time_step_rank")?).into());
                set("linear_value_heads_cycle", true.into());
            }
            Layers::SomeUnrotated => {
                set(
                    "no_rope_layers",
                    json!(
                        flags("attention.rope_pattern")
                            .map(|flags| flags.into_iter().map(u8::from).collect::<Vec<_>>())
                    ),
                );
            }
            Layers::MostSlide => {
                let sliding = match flags("attention.sliding_window_pattern") {
                    Some(flags) => flags,
                    None if own.optional_size("attention.sliding_window")?.is_none() => vec![false; count],
                    None => {
                        let period = own.optional_size("attention.sliding_window_pattern")?.unwrap_or(6);
                        (1..=count).map(|number| number % period != 0).collect()
                    }
                };
                for (index, (layer, &slides)) in layers.iter_mut().zip(&sliding).enumerate() {
                    layer.extend(
                        own.0
                            .get("attention.key_length_swa")
                            .filter(|_| slides)
                            .map(|dim| ("head_dim".into(), dim.clone())),
                    );
                    let values_are_keys =
                        family.value_norm && !tensors.contains_key(&format!("blk.{index}.attn_v.weight"));
                    layer.insert("attention_k_eq_v".into(), values_are_keys.into());
                }
                set("layer_types", types(sliding, "sliding_attention"));
                // GGUF doesn't store this. Of Gemma 3's sizes, only the one with 62 layers differs from its head size.
                let scalar = if count == 62 {
                    own.size("embedding_length")? / own.size("attention.head_count")?
                } else {
                    head_dim
                };
                set("query_pre_attn_scalar", scalar.into());
            }
            _ => {}
        }
        let divisors = tensors.remove("rope_freqs.weight").map(|stored| json!(stored.floats().unwrap_or_default()));
        set("rope_parameters", rope_parameters(&own, head_dim, divisors)?);
        set(
            "per_layer_config",
            layers.into_iter().enumerate().map(|(index, layer)| (index.to_string(), layer)).collect(),
        );
        Ok(config)
    }
}

fn rope_parameters(own: &Config, head_dim: usize, divisors: Option<Value>) -> Result<Value> {
    let scaling: Option<String> = own.get("rope.scaling.type")?;
    let factor = own.optional_positive("rope.scaling.factor")?;
    let kind = match scaling.as_deref() {
        None if factor.is_some() => "linear",
        None | Some("none") => "default",
        Some(other) => other,
    };
    let share = own.optional_size("rope.dimension_count")?.map_or(1.0, |dims| dims as f64 / head_dim.max(1) as f64);
    Ok(json!({
        "full_attention": {
            "rope_type": kind, "factor": factor, "divisors": divisors, "partial_rotary_factor": share,
            "rope_theta": own.optional_positive("rope.freq_base")?.unwrap_or(10_000.0),
        },
        "sliding_attention": { "rope_theta": own.optional_positive("rope.freq_base_swa")?.unwrap_or(10_000.0) },
    }))
}
