//! The known settings that would change the result and aren't implemented. A model that has one is refused.

use crate::backend::Activation;
use crate::error::Result;
use crate::model::config::Config;
use crate::model::families::Family;
use serde_json::{Value, json};

pub fn refuse_unimplemented(config: &Config, family: &Family) -> Result<()> {
    let present = |key: &str| config.0.get(key).filter(|value| ![json!(null), json!(false), json!(0)].contains(value));
    for key in ["num_local_experts", "num_experts", "enable_moe_block"] {
        ensure!(
            present(key).is_none(),
            error!(Model, "this is a mixture of experts (`{key}`), which isn't supported")
                .with_hint("choose a dense model")
        );
    }
    let activations = match family.activation {
        Activation::Gelu => vec![json!("gelu_pytorch_tanh"), json!("gelu_new")],
        _ => vec![json!("silu"), json!("swish")],
    };
    let allowed: [(&str, Vec<Value>); 6] = [
        ("quantization_config", vec![]),
        ("attn_logit_softcapping", vec![]),
        ("rope_interleaved", vec![]),
        ("use_bidirectional_attention", vec![json!("vision")]),
        (if family.activation == Activation::Gelu { "hidden_activation" } else { "hidden_act" }, activations),
        ("attention_chunk_size", vec![]),
    ];
    if let Some((key, _)) =
        allowed.iter().find(|(key, allowed)| present(key).is_some_and(|value| !allowed.contains(value)))
    {
        return Err(config.unsupported(key));
    }
    if config.get("attn_output_gate")?.is_some_and(|gated: bool| gated != family.gated_attention) {
        return Err(config.unsupported("attn_output_gate"));
    }
    let heads: Vec<String> = config.get("architectures")?.unwrap_or_default();
    if heads.iter().any(|head| !head.ends_with("ForCausalLM") && !head.ends_with("ForConditionalGeneration")) {
        return Err(config.unsupported("architectures"));
    }
    Ok(())
}
