"""The configuration of each tiny checkpoint, with its keys spelled as published.

`make_checkpoints.py` imports this module to write `config.json` and
`generation_config.json`; it is not run on its own.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import tiny_tokenizers as tokenizers

SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"


@dataclass(frozen=True)
class Family:
    architecture: str
    tokenizer: tokenizers.TokenizerSpec
    end_tokens: tuple[str, ...]
    text: dict[str, Any]
    # The multimodal configuration that holds `text` as its `text_config`.
    wrapper: dict[str, Any] | None = None
    dtype: str = "bfloat16"
    sharded: bool = False
    # Whether each expert has tensors of its own.
    separate_experts: bool = False
    # Qwen's embedding has more rows than its tokenizer has tokens.
    padded_vocabulary: bool = False
    # Whether to let transformers rewrite the configuration in its own spelling.
    resaved: bool = False
    # Skips seeds that meet a near tie, of tokens or of experts, in a GGUF or where activations are rounded.
    first_seed: int = 0
    sampling: dict[str, Any] = field(default_factory=dict)

    @property
    def compression(self) -> str | None:
        method: str | None = (self.wrapper or self.text).get("quantization_config", {}).get("quant_method")
        return method


def shape(model_type: str, layers: int, hidden: int, inner: int, heads: int, kv_heads: int) -> dict[str, Any]:
    return {
        "model_type": model_type,
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": 4096,
    }


SILU = {"hidden_act": "silu", "rms_norm_eps": 1e-5, "tie_word_embeddings": True}
GELU = {"hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6}
TOWER = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
GEMMA4_TEXT = GELU | {
    "attention_bias": False,
    "enable_moe_block": False,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 8,
    "tie_word_embeddings": True,
    "rope_parameters": {
        FULL: {
            "rope_type": "proportional",
            "partial_rotary_factor": 0.25,
            "rope_theta": 1e6,
        },
        SLIDING: {"rope_type": "default", "rope_theta": 1e4},
    },
}

LLAMA = Family(
    "LlamaForCausalLM",
    tokenizers.LLAMA,
    ("<|im_end|>",),
    shape("llama", 2, 64, 96, 4, 2)
    | SILU
    | {
        "head_dim": 16,
        "rope_theta": 5e4,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
)

FAMILIES = {
    "llama": LLAMA,
    "llama_f32": replace(
        LLAMA,
        text=shape("llama", 2, 40, 72, 2, 2) | SILU | {"rope_theta": 1e4, "attention_bias": True, "mlp_bias": True},
        dtype="float32",
    ),
    "mistral": Family(
        "MistralForCausalLM",
        tokenizers.MISTRAL,
        ("</s>",),
        shape("mistral", 2, 64, 64, 4, 2)
        | SILU
        | {"rope_theta": 1e4, "sliding_window": 8, "tie_word_embeddings": False},
        dtype="float16",
        sharded=True,
        first_seed=18,
    ),
    "qwen2": Family(
        "Qwen2ForCausalLM",
        tokenizers.QWEN2,
        ("<|im_end|>",),
        shape("qwen2", 2, 64, 96, 4, 2)
        | SILU
        # As published: a window is named, and switched off.
        | {"rope_theta": 1e6, "sliding_window": 8, "use_sliding_window": False},
        padded_vocabulary=True,
    ),
    "qwen3": Family(
        "Qwen3ForCausalLM",
        tokenizers.QWEN3,
        ("<|im_end|>",),
        shape("qwen3", 2, 64, 96, 4, 2) | SILU | {"head_dim": 32, "rope_theta": 1e6, "rope_scaling": None},
        padded_vocabulary=True,
        sampling={"do_sample": True, "temperature": 0.6, "top_k": 20, "top_p": 0.95},
    ),
    "smollm3": Family(
        "SmolLM3ForCausalLM",
        tokenizers.SMOLLM3,
        ("<|im_end|>",),
        shape("smollm3", 4, 64, 64, 4, 1)
        | SILU
        | {
            "rope_theta": 5e6,
            "no_rope_layer_interval": 4,
            "no_rope_layers": [1, 1, 1, 0],
            "layer_types": [FULL] * 4,
            "sliding_window": None,
            "use_sliding_window": False,
        },
    ),
    "gemma3": Family(
        "Gemma3ForConditionalGeneration",
        tokenizers.GEMMA3,
        ("<eos>", "<end_of_turn>"),
        # As published: the activation, epsilon, global base and tying are defaults.
        shape("gemma3_text", 6, 32, 64, 4, 2)
        | {
            "head_dim": 16,
            "query_pre_attn_scalar": 16,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            "rope_local_base_freq": 1e4,
            "sliding_window": 8,
            "sliding_window_pattern": 6,
        },
        wrapper={
            "model_type": "gemma3",
            "mm_tokens_per_image": 4,
            "vision_config": TOWER
            | {
                "model_type": "siglip_vision_model",
                "intermediate_size": 8,
                "image_size": 8,
                "patch_size": 2,
                "vision_use_head": False,
            },
        },
    ),
    "gemma3_text": Family(
        "Gemma3ForCausalLM",
        tokenizers.GEMMA3,
        ("<eos>", "<end_of_turn>"),
        shape("gemma3_text", 3, 32, 64, 4, 1)
        | GELU
        | {
            "head_dim": 16,
            "query_pre_attn_scalar": 24,
            "layer_types": [SLIDING, FULL, SLIDING],
            "rope_theta": 1e5,
            "rope_local_base_freq": 1e3,
            "rope_scaling": None,
            "sliding_window": 8,
            "attn_logit_softcapping": None,
            "final_logit_softcapping": None,
        },
    ),
    "gemma4": Family(
        "Gemma4ForConditionalGeneration",
        tokenizers.GEMMA4,
        ("<eos>", "<turn|>"),
        shape("gemma4_text", 5, 32, 32, 2, 1)
        | GEMMA4_TEXT
        | {
            "layer_types": [SLIDING, SLIDING, FULL, SLIDING, FULL],
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 32,
            "attention_k_eq_v": False,
            "num_global_key_value_heads": None,
            "final_logit_softcapping": 10.0,
        },
        wrapper={
            "model_type": "gemma4",
            "tie_word_embeddings": True,
            "vision_config": TOWER
            | {
                "model_type": "gemma4_vision",
                "intermediate_size": 8,
                "num_key_value_heads": 1,
                "head_dim": 8,
                "patch_size": 2,
                "position_embedding_size": 4,
            },
            "audio_config": TOWER
            | {
                "model_type": "gemma4_audio",
                "output_proj_dims": 8,
                "subsampling_conv_channels": [4, 4],
            },
        },
    ),
    "gemma4_text": Family(
        "Gemma4ForCausalLM",
        tokenizers.GEMMA4,
        ("<eos>", "<turn|>"),
        shape("gemma4_text", 3, 32, 64, 4, 2)
        | GEMMA4_TEXT
        | {
            "layer_types": [SLIDING, SLIDING, FULL],
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "final_logit_softcapping": 30.0,
        },
        resaved=True,
    ),
    "qwen3_5": Family(
        "Qwen3_5ForConditionalGeneration",
        tokenizers.QWEN3_5,
        ("<|im_end|>", "<|endoftext|>"),
        shape("qwen3_5_text", 4, 32, 64, 4, 2)
        | SILU
        | {
            "rms_norm_eps": 1e-6,
            "head_dim": 32,
            "attn_output_gate": True,
            "layer_types": [LINEAR, LINEAR, LINEAR, FULL],
            "full_attention_interval": 4,
            "linear_conv_kernel_dim": 4,
            "linear_key_head_dim": 16,
            "linear_value_head_dim": 16,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
            "mtp_num_hidden_layers": 1,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "partial_rotary_factor": 0.25,
                "mrope_interleaved": True,
                "mrope_section": [2, 1, 1],
            },
        },
        wrapper={
            "model_type": "qwen3_5",
            "tie_word_embeddings": True,
            "vision_config": {
                "model_type": "qwen3_5",
                "depth": 1,
                "hidden_size": 8,
                "intermediate_size": 8,
                "num_heads": 1,
                "num_position_embeddings": 4,
                "out_hidden_size": 32,
                "patch_size": 2,
            },
        },
        padded_vocabulary=True,
    ),
}

GPT_OSS = Family(
    "GptOssForCausalLM",
    tokenizers.GPT_OSS,
    ("<|return|>", "<|endoftext|>", "<|call|>"),
    shape("gpt_oss", 2, 64, 32, 4, 2)
    | SILU
    | {
        "attention_bias": True,
        "experts_per_token": 2,
        "head_dim": 16,
        "initial_context_length": 64,
        "layer_types": [SLIDING, FULL],
        "max_position_embeddings": 2048,
        "num_experts_per_tok": 2,
        "num_local_experts": 4,
        "rope_scaling": {
            "rope_type": "yarn",
            "beta_fast": 32.0,
            "beta_slow": 1.0,
            "factor": 32.0,
            "original_max_position_embeddings": 64,
            "truncate": False,
        },
        "rope_theta": 150000,
        "sliding_window": 8,
        "swiglu_limit": 7.0,
        "tie_word_embeddings": False,
    },
)
QWEN3_MOE = replace(
    FAMILIES["qwen3"],
    architecture="Qwen3MoeForCausalLM",
    text=FAMILIES["qwen3"].text
    | {
        "model_type": "qwen3_moe",
        "head_dim": 16,
        "decoder_sparse_step": 1,
        "max_window_layers": 2,
        "mlp_only_layers": [],
        "moe_intermediate_size": 32,
        "norm_topk_prob": True,
        "num_experts": 6,
        "num_experts_per_tok": 3,
        "sliding_window": None,
        "use_sliding_window": False,
    },
    separate_experts=True,
)
GRANITE = Family(
    "GraniteForCausalLM",
    tokenizers.GRANITE,
    ("<|end_of_text|>",),
    shape("granite", 2, 32, 64, 2, 1)
    | SILU
    | {
        "attention_bias": False,
        "attention_multiplier": 0.2,
        "embedding_multiplier": 3.0,
        "logits_scaling": 6.0,
        "residual_multiplier": 0.7,
        "rope_scaling": None,
        "rope_theta": 1.5e6,
    },
)


def longrope(pairs: int, trained: int) -> dict[str, Any]:
    return {
        "original_max_position_embeddings": trained,
        "rope_scaling": {
            "type": "longrope",
            "long_factor": [1.0 + 3 * pair for pair in range(pairs)],
            "short_factor": [1.0 + pair / 4 for pair in range(pairs)],
        },
        "rope_theta": 1e4,
        "sliding_window": 262144,
    }


def without(config: dict[str, Any], key: str) -> dict[str, Any]:
    return {own: value for own, value in config.items() if own != key}


FAMILIES |= {
    "qwen3_moe": QWEN3_MOE,
    # With the other layout and options, and YaRN as Qwen says to turn it on.
    "qwen3_moe_fused": replace(
        QWEN3_MOE,
        text=QWEN3_MOE.text
        | {
            "mlp_only_layers": [0],
            "norm_topk_prob": False,
            "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024},
        },
        separate_experts=False,
    ),
    "qwen3_5_moe": replace(
        FAMILIES["qwen3_5"],
        architecture="Qwen3_5MoeForConditionalGeneration",
        text=without(FAMILIES["qwen3_5"].text, "intermediate_size")
        | {
            "model_type": "qwen3_5_moe_text",
            "num_hidden_layers": 2,
            "layer_types": [LINEAR, FULL],
            "full_attention_interval": 2,
            "mlp_only_layers": [],
            "moe_intermediate_size": 32,
            "num_experts": 4,
            "num_experts_per_tok": 2,
            "shared_expert_intermediate_size": 64,
        },
        wrapper=(FAMILIES["qwen3_5"].wrapper or {}) | {"model_type": "qwen3_5_moe"},
    ),
    "gemma4_moe": replace(
        FAMILIES["gemma4_text"],
        text=FAMILIES["gemma4_text"].text
        | {"enable_moe_block": True, "moe_intermediate_size": 32, "num_experts": 4, "top_k_experts": 2},
        resaved=False,
    ),
    "gemma4_unified": replace(
        FAMILIES["gemma4_text"],
        architecture="Gemma4UnifiedForConditionalGeneration",
        text=FAMILIES["gemma4_text"].text
        | {"model_type": "gemma4_unified_text", "use_bidirectional_attention": "vision"},
        wrapper={
            "model_type": "gemma4_unified",
            "tie_word_embeddings": True,
            "vision_config": {"patch_size": 2, "mm_embed_dim": 8, "mm_posemb_size": 4, "output_proj_dims": 8},
            "audio_config": {"audio_embed_dim": 8},
        },
        resaved=False,
    ),
    "gpt_oss": GPT_OSS,
    "gpt_oss_mxfp4": replace(
        GPT_OSS,
        first_seed=4,
        text=GPT_OSS.text
        | {
            "quantization_config": {
                "quant_method": "mxfp4",
                "modules_to_not_convert": [
                    "model.layers.*.self_attn",
                    "model.layers.*.mlp.router",
                    "model.embed_tokens",
                    "lm_head",
                ],
            }
        },
    ),
    "granite": GRANITE,
    "granitemoe": replace(
        GRANITE,
        architecture="GraniteMoeForCausalLM",
        text=GRANITE.text
        | {"model_type": "granitemoe", "intermediate_size": 32, "num_local_experts": 8, "num_experts_per_tok": 4},
    ),
    "ministral3": Family(
        "Mistral3ForConditionalGeneration",
        tokenizers.MINISTRAL3,
        ("</s>",),
        shape("ministral3", 2, 64, 64, 4, 2)
        | SILU
        | {
            "head_dim": 16,
            "max_position_embeddings": 512,
            "sliding_window": None,
            "rope_parameters": {
                "rope_type": "yarn",
                "type": "yarn",
                "beta_fast": 32.0,
                "beta_slow": 1.0,
                "factor": 16.0,
                "llama_4_scaling_beta": 0.1,
                "mscale": 1.0,
                "mscale_all_dim": 1.0,
                "original_max_position_embeddings": 32,
                "rope_theta": 1e6,
            },
        },
        wrapper={
            "model_type": "mistral3",
            "tie_word_embeddings": True,
            "vision_config": TOWER
            | {"model_type": "pixtral", "intermediate_size": 8, "head_dim": 8, "image_size": 8, "patch_size": 2},
            "quantization_config": {
                "quant_method": "fp8",
                "activation_scheme": "static",
                "modules_to_not_convert": ["model.vision_tower", "model.multi_modal_projector", "lm_head"],
                "weight_block_size": None,
            },
        },
    ),
    # The prompt and a context of 256 both take the short factors here, and the long ones in the next.
    "phi3": Family(
        "Phi3ForCausalLM",
        tokenizers.PHI3,
        ("<|endoftext|>", "<|end|>"),
        shape("phi3", 2, 32, 64, 2, 2) | SILU | longrope(8, 256) | {"tie_word_embeddings": False},
    ),
    "phi4": Family(
        "Phi3ForCausalLM",
        tokenizers.PHI4,
        ("<|endoftext|>", "<|end|>"),
        shape("phi3", 2, 64, 64, 4, 2) | SILU | longrope(6, 64) | {"partial_rotary_factor": 0.75},
    ),
}

# K-quants need rows of 256 weights. Only the quantized GGUF of this one is kept.
WIDE_LLAMA = replace(
    LLAMA,
    text=shape("llama", 1, 256, 256, 4, 2) | SILU | {"rope_theta": 1e4},
    first_seed=34,
)
