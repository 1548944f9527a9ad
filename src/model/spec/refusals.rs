//! The known settings that would change the result and aren't implemented. A model that has one is refused.

use crate::backend::Activation;
use crate::error::Result;
use crate::model::compressed;
use crate::model::config::Config;
use crate::model::families::Family;
use serde_json::{Value, json};

pub fn refuse_unimplemented(config: &Config, family: &Family) -> Result<()> {
    for key in ["num_local_experts", "num_experts", "enable_moe_block"] {
        ensure!(
            family.mixture.is_some() || switched_on(config, key).is_none(),
            error!(Model, "a `{}` model with experts (`{key}`) isn't supported", family.name)
                .with_hint("choose another model (see docs/models.md)")
        );
    }
    let limit = config.optional_positive("swiglu_limit")?;
    ensure!(limit.is_none_or(|limit| limit == Activation::CLAMP), config.unsupported("swiglu_limit"));
    compressed::check(config)?;
    allow_only(config, "attn_logit_softcapping", &[])?;
    allow_only(config, "rope_interleaved", &[])?;
    allow_only(config, "use_bidirectional_attention", &["vision"])?;
    match family.activation {
        Activation::Gelu => allow_only(config, "hidden_activation", &["gelu_pytorch_tanh", "gelu_new"])?,
        _ => allow_only(config, "hidden_act", &["silu", "swish"])?,
    }
    allow_only(config, "attention_chunk_size", &[])?;

    let gated: Option<bool> = config.get("attn_output_gate")?;
    ensure!(gated.is_none_or(|gated| gated == family.gated_attention), config.unsupported("attn_output_gate"));

    let classes: Vec<String> = config.get("architectures")?.unwrap_or_default();
    let generates = |class: &String| class.ends_with("ForCausalLM") || class.ends_with("ForConditionalGeneration");
    ensure!(classes.iter().all(generates), config.unsupported("architectures"));
    Ok(())
}

/// Refuses a setting that is switched on, unless it has one of these values.
fn allow_only(config: &Config, key: &str, allowed: &[&str]) -> Result<()> {
    if let Some(value) = switched_on(config, key) {
        ensure!(allowed.iter().any(|allowed| value == allowed), config.unsupported(key));
    }
    Ok(())
}

fn switched_on<'a>(config: &'a Config, key: &str) -> Option<&'a Value> {
    let off = [json!(null), json!(false), json!(0)];
    config.0.get(key).filter(|value| !off.contains(value))
}
