//! Which tensors each part of the decoder takes from a checkpoint.
//!
//! Matrices are numbered in the order in which they are taken, and that order is part of the fingerprint.

use super::reader::{Name, Reader};
use super::{AttentionWeights, KeysAndValues, Layer, Mixer, PerLayerGate, PerLayerInputs, RecurrentWeights, Weights};
use crate::backend::{Attention, Delta, Format, Layout, Matrix, PageLayer, Recurrence, Section};
use crate::error::Result;
use crate::model::checkpoint::Checkpoint;
use crate::model::spec::{AttentionSpec, LayerSpec, MixerSpec, Spec};

/// A checkpoint, checked against its configuration and ready for any back end.
pub struct Loaded {
    pub weights: Weights,
    pub matrices: Vec<Matrix>,
    pub layout: Layout,
}

impl Loaded {
    /// `quantize` is the format for the matrices of a safetensors checkpoint. A GGUF file runs as stored.
    pub fn read(checkpoint: &Checkpoint, quantize: Option<Format>) -> Result<Self> {
        let spec = Spec::parse(&checkpoint.config)?;
        let mut reader = Reader::new(checkpoint, &spec, quantize);
        let (vocabulary, hidden) = (spec.vocabulary, spec.hidden);
        let embed_tokens = reader.matrix(("embed_tokens", "token_embd"), vocabulary, hidden)?;
        let lm_head =
            if spec.tied { embed_tokens } else { reader.matrix(("lm_head", "output"), vocabulary, hidden)? };
        let norm = reader.norm(("norm", "output_norm"), hidden)?;
        let per_layer = spec.per_layer_input.map(|width| per_layer_inputs(&mut reader, &spec, width)).transpose()?;
        let mut layers = Vec::new();
        for (index, &own) in spec.layers.iter().enumerate() {
            reader.layer = Some(index);
            let layer = layer(&mut reader, &spec, own, &layers)?;
            layers.push(layer);
        }
        let (matrices, layout) = reader.finish()?;
        Ok(Self { weights: Weights { spec, embed_tokens, per_layer, layers, norm, lm_head }, matrices, layout })
    }
}

fn per_layer_inputs(reader: &mut Reader, spec: &Spec, width: usize) -> Result<PerLayerInputs> {
    let all = width * spec.layers.len();
    Ok(PerLayerInputs {
        width,
        embed_tokens: reader.matrix(("embed_tokens_per_layer", "per_layer_token_embd"), spec.vocabulary, all)?,
        model_projection: reader.matrix(("per_layer_model_projection", "per_layer_model_proj"), all, spec.hidden)?,
        projection_norm: reader.norm(("per_layer_projection_norm", "per_layer_proj_norm"), width)?,
    })
}

fn layer(reader: &mut Reader, spec: &Spec, own: LayerSpec, earlier: &[Layer]) -> Result<Layer> {
    let (hidden, output_norms) = (spec.hidden, spec.family.output_norms);
    const AFTER_MIXER: Name = ("post_attention_layernorm", "post_attention_norm");
    let before_mlp = match spec.family {
        family if family.output_norms => ("pre_feedforward_layernorm", "ffn_norm"),
        family if family.gated_attention => AFTER_MIXER,
        _ => (AFTER_MIXER.0, "ffn_norm"),
    };
    Ok(Layer {
        input_norm: reader.norm(("input_layernorm", "attn_norm"), hidden)?,
        mixer: match own.mixer {
            MixerSpec::Attention(own) => Mixer::Attention(attention(reader, spec, own, earlier)?),
            MixerSpec::Recurrent(delta) => Mixer::Recurrent(recurrent(reader, hidden, delta)?),
        },
        mixer_output_norm: reader.norm_if(output_norms, AFTER_MIXER, hidden)?,
        mlp_input_norm: reader.norm(before_mlp, hidden)?,
        gate_proj: reader.linear(("mlp.gate_proj", "ffn_gate"), own.mlp_width, hidden, None, spec.mlp_bias)?,
        up_proj: reader.linear(("mlp.up_proj", "ffn_up"), own.mlp_width, hidden, None, spec.mlp_bias)?,
        down_proj: reader.linear(("mlp.down_proj", "ffn_down"), hidden, own.mlp_width, None, spec.mlp_bias)?,
        mlp_output_norm: reader.norm_if(output_norms, ("post_feedforward_layernorm", "post_ffw_norm"), hidden)?,
        per_layer: match spec.per_layer_input {
            Some(width) => Some(PerLayerGate {
                input_gate: reader.matrix(("per_layer_input_gate", "inp_gate"), width, hidden)?,
                projection: reader.matrix(("per_layer_projection", "proj"), hidden, width)?,
                norm: reader.norm(("post_per_layer_input_norm", "post_norm"), hidden)?,
            }),
            None => None,
        },
        scalar: reader.optional_floats(("layer_scalar", "layer_output_scale.weight"), 1)?.map(|values| values[0]),
    })
}

fn attention(reader: &mut Reader, spec: &Spec, own: AttentionSpec, earlier: &[Layer]) -> Result<AttentionWeights> {
    let (family, hidden, dim) = (spec.family, spec.hidden, own.head_dim);
    let bias = spec.attention_bias || family.query_key_value_bias;
    let interleaved = reader.is_gguf() && family.gguf_interleaves;
    let paired_halves = move |row: usize| row / dim * dim + row % (dim / 2) * 2 + row % dim / (dim / 2);
    let order = interleaved.then_some(&paired_halves as &dyn Fn(usize) -> usize);

    const QUERIES: Name = ("self_attn.q_proj", "attn_q");
    let (query_width, key_width) = (own.heads * dim, own.kv_heads * dim);
    let (q_proj, output_gate) = if family.gated_attention {
        let mut half = |half: usize| {
            let rows = |row: usize| row / dim * 2 * dim + half * dim + row % dim;
            reader.rows(QUERIES, [2 * query_width, hidden], query_width, Some(&rows), bias)
        };
        (half(0)?, Some(half(1)?))
    } else {
        (reader.linear(QUERIES, query_width, hidden, order, bias)?, None)
    };

    const KEYS: Name = ("self_attn.k_proj", "attn_k");
    const KEY_NORM: Name = ("self_attn.k_norm", "attn_k_norm");
    const VALUES: Name = ("self_attn.v_proj", "attn_v");
    let (section, keys_and_values) = match own.shares.map(|owner| &earlier[owner].mixer) {
        Some(Mixer::Attention(owner)) => {
            let section = owner.attention.section;
            ensure!(
                (section.heads, section.head_dim) == (own.kv_heads, dim),
                error!(Model, "layers that share K/V differ in shape").with_hint("get the model again")
            );
            [KEYS, KEY_NORM, VALUES].into_iter().for_each(|name| reader.skip(name));
            (section, None)
        }
        _ => {
            let section = Section { offset: reader.layout.page_bytes(), heads: own.kv_heads, head_dim: dim };
            reader.layout.page_layers.push(PageLayer { section, rope: own.rope });
            let weights = KeysAndValues {
                k_proj: reader.linear(KEYS, key_width, hidden, order, bias)?,
                k_norm: reader.norm_if(family.query_key_norms, KEY_NORM, dim)?,
                v_proj: (!own.values_are_keys)
                    .then(|| reader.linear(VALUES, key_width, hidden, None, bias))
                    .transpose()?,
                v_norm: family.value_norm.then(|| reader.vector(vec![1.0; dim])),
            };
            (section, Some(weights))
        }
    };
    Ok(AttentionWeights {
        attention: Attention {
            section,
            query_heads: own.heads,
            scale: own.scale,
            window: own.window.unwrap_or(usize::MAX),
        },
        rope: own.rope,
        q_proj,
        q_norm: reader.norm_if(family.query_key_norms, ("self_attn.q_norm", "attn_q_norm"), dim)?,
        output_gate,
        own: keys_and_values,
        o_proj: reader.linear(("self_attn.o_proj", "attn_output"), hidden, query_width, None, spec.attention_bias)?,
    })
}

fn recurrent(reader: &mut Reader, hidden: usize, delta: Delta) -> Result<RecurrentWeights> {
    let (channels, values, heads) = (delta.channels(), delta.value_width(), delta.value_heads);
    let mixed = [(("linear_attn.in_proj_qkv", "attn_qkv"), channels), (("linear_attn.in_proj_z", "attn_gate"), values)];
    let [qkv, z] = reader.pair("attn_qkv_gate", mixed, hidden)?;
    let gates = [(("linear_attn.in_proj_b", "ssm_beta"), heads), (("linear_attn.in_proj_a", "ssm_alpha"), heads)];
    let [b, a] = reader.pair("ssm_beta_alpha", gates, hidden)?;

    let by_channel = reader.floats(("linear_attn.conv1d.weight", "ssm_conv1d.weight"), channels * delta.taps)?;
    let by_tap = (0..by_channel.len()).map(|i| by_channel[i % channels * delta.taps + i / channels]).collect();
    let mut rate = reader.floats(("linear_attn.A_log", "ssm_a"), heads)?;
    if !reader.is_gguf() {
        rate.iter_mut().for_each(|rate| *rate = -libm::expf(*rate));
    }
    let bias = reader.floats(("linear_attn.dt_bias", "ssm_dt.bias"), heads)?;
    // This norm alone has no offset.
    let norm = reader.floats(("linear_attn.norm.weight", "ssm_norm.weight"), delta.value_dim)?;
    let [filter, rate, bias, norm] = [by_tap, rate, bias, norm].map(|values| reader.vector(values));

    reader.layout.deltas.push(delta);
    Ok(RecurrentWeights {
        recurrence: Recurrence { index: reader.layout.deltas.len() - 1, filter, rate, bias },
        in_proj: [qkv, z, a, b],
        norm,
        out_proj: reader.matrix(("linear_attn.out_proj", "ssm_out"), hidden, values)?,
    })
}
