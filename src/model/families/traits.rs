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
