//! What sets the model families apart, as data. A new family is one more entry.

mod traits;

pub use traits::{Family, Layers};

use super::config::Config;
use crate::backend::Activation;
use crate::error::Result;

const LLAMA: Family = Family {
    name: "llama",
    gguf_name: "llama",
    defaults: r#"{"max_position_embeddings": 2048}"#,
    activation: Activation::Silu,
    norm_offset: 0.0,
    query_key_norms: false,
    value_norm: false,
    output_norms: false,
    scaled_embeddings: false,
    gated_attention: false,
    query_key_value_bias: false,
    gguf_interleaves: true,
    local_rope: false,
    layers: Layers::Full,
};

const QWEN3: Family = Family {
    name: "qwen3",
    gguf_name: "qwen3",
    defaults: r#"{"max_position_embeddings": 32768, "head_dim": 128, "sliding_window": 4096, "max_window_layers": 28}"#,
    query_key_norms: true,
    gguf_interleaves: false,
    layers: Layers::LaterSlide,
    ..LLAMA
};

const GEMMA3: Family = Family {
    name: "gemma3",
    gguf_name: "gemma3",
    defaults: r#"{
        "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
        "max_position_embeddings": 131072, "tie_word_embeddings": true, "sliding_window": 4096,
        "sliding_window_pattern": 6, "rope_theta": 1e6, "rope_local_base_freq": 1e4
    }"#,
    activation: Activation::Gelu,
    norm_offset: 1.0,
    output_norms: true,
    scaled_embeddings: true,
    local_rope: true,
    layers: Layers::MostSlide,
    ..QWEN3
};

pub const FAMILIES: [Family; 8] = [
    LLAMA,
    Family {
        name: "mistral",
        defaults: r#"{"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096}"#,
        layers: Layers::Sliding,
        ..LLAMA
    },
    Family {
        name: "smollm3",
        gguf_name: "smollm3",
        defaults: r#"{
            "max_position_embeddings": 32768, "tie_word_embeddings": true, "no_rope_layer_interval": 4, "rope_theta": 2e6
        }"#,
        layers: Layers::SomeUnrotated,
        ..LLAMA
    },
    Family {
        name: "qwen2",
        gguf_name: "qwen2",
        defaults: r#"{"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}"#,
        query_key_norms: false,
        query_key_value_bias: true,
        ..QWEN3
    },
    QWEN3,
    Family {
        name: "qwen3_5",
        gguf_name: "qwen35",
        defaults: r#"{
            "max_position_embeddings": 32768, "head_dim": 256, "partial_rotary_factor": 0.25,
            "full_attention_interval": 4, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
            "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32
        }"#,
        norm_offset: 1.0,
        gated_attention: true,
        layers: Layers::MostRecur,
        ..QWEN3
    },
    GEMMA3,
    Family {
        name: "gemma4",
        gguf_name: "gemma4",
        defaults: r#"{
            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
            "max_position_embeddings": 131072, "tie_word_embeddings": true, "sliding_window": 512,
            "sliding_window_pattern": 6, "hidden_size_per_layer_input": 256, "rope_parameters": {
                "sliding_attention": {"rope_theta": 1e4},
                "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}
            }
        }"#,
        norm_offset: 0.0,
        value_norm: true,
        ..GEMMA3
    },
];

impl Family {
    pub fn of(config: &Config) -> Result<&'static Self> {
        let name: String = config.need("model_type")?;
        Self::find(&name, |family| family.name == name.strip_suffix("_text").unwrap_or(&name))
    }

    pub fn of_gguf(architecture: &str) -> Result<&'static Self> {
        Self::find(architecture, |family| family.gguf_name == architecture)
    }

    fn find(name: &str, fits: impl Fn(&Self) -> bool) -> Result<&'static Self> {
        FAMILIES.iter().find(|family| fits(family)).ok_or_else(|| {
            let what = if name.contains("moe") { " (a mixture of experts)" } else { "" };
            let known = FAMILIES.map(|family| family.name).join(", ");
            error!(Model, "the architecture `{name}`{what} isn't supported")
                .with_hint(format!("choose a dense model of: {known}"))
        })
    }
}
