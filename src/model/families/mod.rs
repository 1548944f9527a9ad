//! What sets the model families apart, as data. A new family is one more entry.

mod traits;

pub use traits::{Companion, Family, Layers, Mixture};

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
    attention_sinks: false,
    fused_projections: false,
    multipliers: false,
    mixture: None,
    tokenizer_by_class: true,
    gguf_mlp_norm: "ffn_norm",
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

const QWEN3_5: Family = Family {
    name: "qwen3_5",
    gguf_name: "qwen35",
    defaults: r#"{
        "max_position_embeddings": 32768, "head_dim": 256, "partial_rotary_factor": 0.25,
        "full_attention_interval": 4, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
        "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32
    }"#,
    norm_offset: 1.0,
    gated_attention: true,
    gguf_mlp_norm: "post_attention_norm",
    layers: Layers::MostRecur,
    ..QWEN3
};

const GEMMA4: Family = Family {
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
    mixture: Some(Mixture {
        router: "router.proj",
        each: "experts",
        gate_up: "experts.gate_up_proj",
        down: "experts.down_proj",
        companion: Companion::DenseMlp,
        ..EXPERTS
    }),
    ..GEMMA3
};

const GRANITE: Family =
    Family { name: "granite", gguf_name: "granite", multipliers: true, tokenizer_by_class: false, ..LLAMA };

const EXPERTS: Mixture = Mixture {
    router: "mlp.gate",
    each: "mlp.experts",
    gate_up: "mlp.experts.gate_up_proj",
    down: "mlp.experts.down_proj",
    interleaved_columns: false,
    biased: false,
    companion: Companion::None,
};

/// Where two have one GGUF name, a file is of the first.
pub const FAMILIES: [Family; 16] = [
    LLAMA,
    Family {
        name: "mistral",
        defaults: r#"{"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096}"#,
        tokenizer_by_class: false,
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
        tokenizer_by_class: false,
        ..QWEN3
    },
    QWEN3,
    Family {
        name: "qwen3_moe",
        gguf_name: "qwen3moe",
        defaults: r#"{
            "max_position_embeddings": 32768, "num_key_value_heads": 4, "sliding_window": 4096, "max_window_layers": 0,
            "norm_topk_prob": false
        }"#,
        mixture: Some(EXPERTS),
        ..QWEN3
    },
    QWEN3_5,
    Family {
        name: "qwen3_5_moe",
        gguf_name: "qwen35moe",
        mixture: Some(Mixture { companion: Companion::SharedExpert, ..EXPERTS }),
        ..QWEN3_5
    },
    GEMMA3,
    GEMMA4,
    Family {
        name: "gemma4_unified",
        defaults: r#"{
            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
            "max_position_embeddings": 262144, "tie_word_embeddings": true, "sliding_window": 1024,
            "sliding_window_pattern": 6, "rope_parameters": {
                "sliding_attention": {"rope_theta": 1e4},
                "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}
            }
        }"#,
        mixture: None,
        ..GEMMA4
    },
    Family {
        name: "gpt_oss",
        gguf_name: "gpt-oss",
        defaults: r#"{
            "max_position_embeddings": 131072, "num_key_value_heads": 8, "head_dim": 64, "rms_norm_eps": 1e-5,
            "attention_bias": true, "sliding_window": 128, "sliding_window_pattern": 2, "rope_theta": 150000,
            "num_experts_per_tok": 4, "rope_parameters": {
                "rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096
            }
        }"#,
        activation: Activation::Clamped,
        attention_sinks: true,
        mixture: Some(Mixture { router: "mlp.router", interleaved_columns: true, biased: true, ..EXPERTS }),
        gguf_mlp_norm: "post_attention_norm",
        gguf_interleaves: false,
        layers: Layers::MostSlide,
        ..LLAMA
    },
    GRANITE,
    Family {
        name: "granitemoe",
        gguf_name: "granitemoe",
        mixture: Some(Mixture {
            router: "block_sparse_moe.router.layer",
            each: "block_sparse_moe.experts",
            gate_up: "block_sparse_moe.input_linear.weight",
            down: "block_sparse_moe.output_linear.weight",
            ..EXPERTS
        }),
        ..GRANITE
    },
    Family {
        name: "ministral3",
        gguf_name: "mistral3",
        defaults: r#"{
            "max_position_embeddings": 262144, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
            "rope_parameters": {
                "rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16384,
                "mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1
            }
        }"#,
        tokenizer_by_class: false,
        layers: Layers::Sliding,
        ..LLAMA
    },
    Family {
        name: "phi3",
        gguf_name: "phi3",
        defaults: r#"{
            "max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5
        }"#,
        fused_projections: true,
        gguf_interleaves: false,
        tokenizer_by_class: false,
        layers: Layers::Sliding,
        ..LLAMA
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

    /// What stands for the settings that a checkpoint leaves out.
    pub fn usual_settings(&self) -> Config {
        Config::default().with_json_defaults(self.defaults)
    }

    fn find(name: &str, fits: impl Fn(&Self) -> bool) -> Result<&'static Self> {
        FAMILIES.iter().find(|family| fits(family)).ok_or_else(|| {
            let known = FAMILIES.map(|family| family.name).join(", ");
            error!(Model, "the architecture `{name}` isn't supported").with_hint(format!("choose a model of: {known}"))
        })
    }
}
