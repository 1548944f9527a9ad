//! A GGUF file's rotary embeddings, as the `rope_parameters` of transformers.

use crate::error::Result;
use crate::model::config::Config;
use crate::model::contents::Stored;
use crate::model::families::Family;
use crate::model::spec::USUAL_THETA;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Settings that differ only in name.
const RENAMED: [(&str, &str); 8] = [
    ("rope.freq_base", "rope_theta"),
    ("rope.scaling.factor", "factor"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
    ("rope.scaling.yarn_beta_fast", "beta_fast"),
    ("rope.scaling.yarn_beta_slow", "beta_slow"),
    ("rope.scaling.yarn_truncate", "truncate"),
    ("rope.scaling.yarn_log_multiplier", "mscale_all_dim"),
    ("attention.temperature_scale", "llama_4_scaling_beta"),
];

/// Settings that GGUF stores as tensors.
const LISTS: [(&str, &str); 3] = [
    ("rope_freqs.weight", "divisors"),
    ("rope_factors_long.weight", "long_factor"),
    ("rope_factors_short.weight", "short_factor"),
];

/// Takes the tensors that it reads out of `tensors`.
pub fn parameters(
    own: &Config,
    family: &Family,
    head_dim: usize,
    tensors: &mut BTreeMap<String, Stored>,
) -> Result<Value> {
    // Granite's converter says with this that a model has no rotary embedding.
    const ROTATES: &str = "rope.scaling.finetuned";
    ensure!(!family.multipliers || own.get(ROTATES)? != Some(false), own.unsupported(ROTATES));

    let mut full = Config::default();
    full.set("rope_theta", USUAL_THETA);
    // Files from before it had a key leave this to the family.
    let usual = family.usual_settings().section("rope_parameters")?.unwrap_or_default();
    full.set("truncate", usual.get::<bool>("truncate")?);
    for (from, to) in RENAMED {
        if let Some(value) = own.0.get(from) {
            full.set(to, value.clone());
        }
    }
    for (from, to) in LISTS {
        if let Some(stored) = tensors.remove(from) {
            full.set(to, stored.floats().unwrap_or_default());
        }
    }
    let scaling: Option<String> = own.get("rope.scaling.type")?;
    let kind = match scaling.as_deref() {
        None if full.0.contains_key("factor") => "linear",
        None | Some("none") => "default",
        Some(other) => other,
    };
    full.set("rope_type", kind);
    // It multiplies YaRN's own factor, and stands for LongRoPE's. llama.cpp leaves `yarn_attn_factor` unread.
    let is_yarn = kind == "yarn" && !full.0.contains_key("long_factor");
    let factor_key = if is_yarn { "yarn_multiplier" } else { "attention_factor" };
    full.set(factor_key, own.optional_positive("rope.scaling.attn_factor")?);
    // GGUF has no key for it.
    full.set("mscale", 1.0);
    let share = own.optional_size("rope.dimension_count")?.map_or(1.0, |dims| dims as f64 / head_dim.max(1) as f64);
    full.set("partial_rotary_factor", share);

    let sliding = match family.local_rope {
        true => json!({ "rope_theta": own.optional_positive("rope.freq_base_swa")?.unwrap_or(USUAL_THETA) }),
        false => full.0.clone().into(),
    };
    Ok(json!({ "full_attention": full.0, "sliding_attention": sliding }))
}
