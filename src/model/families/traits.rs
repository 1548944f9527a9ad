//! The ways in which families can differ.

use crate::backend::Activation;

#[derive(Debug)]
pub struct Family {
    /// The `model_type` in config.json, also accepted with `_text` after it.
    pub name: &'static str,
    /// The `general.architecture` in GGUF.
    pub gguf_name: &'static str,
    /// What transformers assumes where config.json is silent, as JSON.
    pub defaults: &'static str,
    pub activation: Activation,
    /// Added to norm weights in safetensors. GGUF files have it added already.
    pub norm_offset: f32,
    pub query_key_norms: bool,
    /// Whether values are normalized, and attention scores go unscaled.
    pub value_norm: bool,
    /// Whether attention's and the MLP's outputs have norms of their own.
    pub output_norms: bool,
    pub scaled_embeddings: bool,
    /// Whether each query head is followed by a gate for its output.
    pub gated_attention: bool,
    pub query_key_value_bias: bool,
    pub attention_sinks: bool,
    /// Whether one tensor holds queries, keys and values, and one the MLP's gate and up.
    pub fused_projections: bool,
    /// Whether the configuration gives factors for embeddings, attention scores, residuals and logits.
    pub multipliers: bool,
    pub mixture: Option<Mixture>,
    /// Whether transformers rebuilds its tokenizer as the class that the settings name, whatever tokenizer.json says.
    pub tokenizer_by_class: bool,
    /// GGUF's name for the norm before the MLP.
    pub gguf_mlp_norm: &'static str,
    /// Whether GGUF interleaves the two halves of each query and key head.
    pub gguf_interleaves: bool,
    /// Whether sliding layers have a rotary embedding of their own.
    pub local_rope: bool,
    /// Which layers differ from plain attention, where `layer_types` doesn't say.
    pub layers: Layers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layers {
    Full,
    /// All slide, if there is a window.
    Sliding,
    /// With `use_sliding_window`, those from `max_window_layers` on slide.
    LaterSlide,
    /// Every `no_rope_layer_interval`th has no rotary embedding, and slides with `use_sliding_window`.
    SomeUnrotated,
    /// All but every `sliding_window_pattern`th slide.
    MostSlide,
    /// All but every `full_attention_interval`th are recurrent.
    MostRecur,
}

/// How a family keeps its experts. The names are those in safetensors.
#[derive(Clone, Copy, Debug)]
pub struct Mixture {
    pub router: &'static str,
    /// What stands before an expert's number, where each has tensors of its own.
    pub each: &'static str,
    /// The tensors that hold all experts together.
    pub gate_up: &'static str,
    pub down: &'static str,
    /// Whether gate and up alternate in their tensor, and floats have a column for each output.
    pub interleaved_columns: bool,
    /// Whether the router and the experts have biases.
    pub biased: bool,
    pub companion: Companion,
}

/// What every row goes through beside its experts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Companion {
    None,
    /// One more expert, behind a gate.
    SharedExpert,
    /// The MLP of the family's dense models. It, the router and the experts each have their own norms.
    DenseMlp,
}
