//! Which tensors each part of the decoder takes from a checkpoint.
//!
//! Matrices are numbered in the order in which they are taken, and that order is part of the fingerprint.

use super::feed_forward;
use super::reader::{Name, Reader, Rows, name};
use super::{
    AttentionWeights, KeysAndValues, Layer, Linear, Mixer, PerLayerGate, PerLayerInputs, RecurrentWeights, Weights,
};
use crate::backend::{Attention, Delta, Format, KvFormat, Layout, Matrix, PageLayer, Recurrence, Section, VectorId};
use crate::error::Result;
use crate::model::checkpoint::Checkpoint;
use crate::model::spec::{AttentionSpec, Bias, LayerSpec, MixerSpec, Spec};

const QUERIES: Name = name("self_attn.q_proj", "attn_q");
const QUERY_NORM: Name = name("self_attn.q_norm", "attn_q_norm");
const KEYS: Name = name("self_attn.k_proj", "attn_k");
const KEY_NORM: Name = name("self_attn.k_norm", "attn_k_norm");
const VALUES: Name = name("self_attn.v_proj", "attn_v");
const ALL_THREE: Name = name("self_attn.qkv_proj", "attn_qkv");
const ATTENTION_OUTPUT: Name = name("self_attn.o_proj", "attn_output");
const AFTER_MIXER: Name = name("post_attention_layernorm", "post_attention_norm");
const AFTER_MLP: Name = name("post_feedforward_layernorm", "post_ffw_norm");

/// A checkpoint, checked against its configuration and ready for any back end.
pub struct Loaded {
    pub weights: Weights,
    pub matrices: Vec<Matrix>,
    pub layout: Layout,
}

impl Loaded {
    /// `quantize` is the format for the matrices of a safetensors checkpoint. A GGUF file runs as stored.
    pub fn read(
        checkpoint: &Checkpoint,
        quantize: Option<Format>,
        kv_format: KvFormat,
        context: usize,
    ) -> Result<Self> {
        let spec = Spec::parse(&checkpoint.config, context)?;
        let mut reader = Reader::new(checkpoint, &spec, quantize, kv_format);
        let table = [spec.vocabulary, spec.hidden];
        let embed_tokens = reader.matrix(name("embed_tokens", "token_embd"), table)?;
        let lm_head = if spec.tied { embed_tokens } else { reader.matrix(name("lm_head", "output"), table)? };
        let norm = reader.norm(name("norm", "output_norm"), spec.hidden)?;
        let per_layer = per_layer_inputs(&mut reader, &spec)?;
        let mut layers = Vec::new();
        for (index, &own) in spec.layers.iter().enumerate() {
            reader.layer = Some(index);
            layers.push(layer(&mut reader, &spec, own, &layers)?);
        }
        let (matrices, layout) = reader.into_parts()?;
        let weights = Weights { spec, embed_tokens, per_layer, layers, norm, lm_head };
        Ok(Self { weights, matrices, layout })
    }
}

fn per_layer_inputs(reader: &mut Reader, spec: &Spec) -> Result<Option<PerLayerInputs>> {
    let Some(width) = spec.per_layer_input else { return Ok(None) };
    let all = width * spec.layers.len();
    Ok(Some(PerLayerInputs {
        width,
        embed_tokens: reader.matrix(name("embed_tokens_per_layer", "per_layer_token_embd"), [spec.vocabulary, all])?,
        model_projection: reader
            .matrix(name("per_layer_model_projection", "per_layer_model_proj"), [all, spec.hidden])?,
        projection_norm: reader.norm(name("per_layer_projection_norm", "per_layer_proj_norm"), width)?,
    }))
}

fn layer(reader: &mut Reader, spec: &Spec, own: LayerSpec, earlier: &[Layer]) -> Result<Layer> {
    let Spec { family, hidden, .. } = *spec;
    let before_mlp = if family.output_norms { "pre_feedforward_layernorm" } else { AFTER_MIXER.safetensors };
    Ok(Layer {
        input_norm: reader.norm(name("input_layernorm", "attn_norm"), hidden)?,
        mixer: match own.mixer {
            MixerSpec::Attention(own) => Mixer::Attention(attention(reader, spec, own, earlier)?),
            MixerSpec::Recurrent(delta) => Mixer::Recurrent(recurrent(reader, hidden, delta)?),
        },
        mixer_output_norm: reader.optional_norm(family.output_norms.then_some(AFTER_MIXER), hidden)?,
        mlp_input_norm: reader.norm(name(before_mlp, family.gguf_mlp_norm), hidden)?,
        feed_forward: feed_forward::read(reader, spec, own.feed_forward)?,
        mlp_output_norm: reader.optional_norm(family.output_norms.then_some(AFTER_MLP), hidden)?,
        per_layer: per_layer_gate(reader, spec)?,
        scalar: reader.optional_floats(name("layer_scalar", "layer_output_scale.weight"), 1)?.map(|values| values[0]),
    })
}

fn per_layer_gate(reader: &mut Reader, spec: &Spec) -> Result<Option<PerLayerGate>> {
    let Some(width) = spec.per_layer_input else { return Ok(None) };
    Ok(Some(PerLayerGate {
        width,
        input_gate: reader.matrix(name("per_layer_input_gate", "inp_gate"), [width, spec.hidden])?,
        projection: reader.matrix(name("per_layer_projection", "proj"), [spec.hidden, width])?,
        norm: reader.norm(name("post_per_layer_input_norm", "post_norm"), spec.hidden)?,
    }))
}

fn attention(reader: &mut Reader, spec: &Spec, own: AttentionSpec, earlier: &[Layer]) -> Result<AttentionWeights> {
    let Spec { family, hidden, .. } = *spec;
    let head_dim = own.head_dim;
    let width = own.heads * head_dim;
    let bias = if family.query_key_value_bias { Bias::Required } else { spec.attention_bias };
    let interleaved = reader.is_gguf() && family.gguf_interleaves;
    let rotated_rows = if interleaved { Rows::Interleaved { head_dim } } else { Rows::All };

    let (q_proj, output_gate) = if family.gated_attention {
        let both = [2 * width, hidden];
        let queries = reader.linear(QUERIES, both, Rows::Alternate { run: head_dim, first: 0 }, bias)?;
        let gates = reader.linear(QUERIES, both, Rows::Alternate { run: head_dim, first: 1 }, bias)?;
        (queries, Some(gates))
    } else if family.fused_projections {
        (part_of_fused(reader, spec, own, Rows::Range { start: 0, len: width })?, None)
    } else {
        (reader.linear(QUERIES, [width, hidden], rotated_rows, bias)?, None)
    };
    let (section, keys_and_values) = match own.shares.map(|owner| &earlier[owner].mixer) {
        Some(Mixer::Attention(owner)) => (shared_section(reader, own, owner)?, None),
        _ => (new_section(reader, own), Some(keys_and_values(reader, spec, own, rotated_rows, bias)?)),
    };
    let window = own.window.unwrap_or(usize::MAX);
    Ok(AttentionWeights {
        attention: Attention { section, query_heads: own.heads, scale: own.scale, window },
        rope: own.rope,
        q_proj,
        q_norm: reader.optional_norm(family.query_key_norms.then_some(QUERY_NORM), head_dim)?,
        sinks: if family.attention_sinks { Some(sinks(reader, own)?) } else { None },
        output_gate,
        own: keys_and_values,
        o_proj: reader.linear(ATTENTION_OUTPUT, [hidden, width], Rows::All, spec.attention_bias)?,
    })
}

/// Some rows of the tensor that has queries, keys and values one after another.
fn part_of_fused(reader: &mut Reader, spec: &Spec, own: AttentionSpec, rows: Rows) -> Result<Linear> {
    let shape = [(own.heads + 2 * own.kv_heads) * own.head_dim, spec.hidden];
    reader.linear(ALL_THREE, shape, rows, Bias::Unstated)
}

fn sinks(reader: &mut Reader, own: AttentionSpec) -> Result<VectorId> {
    let scores = reader.floats(name("self_attn.sinks", "attn_sinks.weight"), own.heads)?;
    Ok(reader.vector(scores))
}

/// Gives the layer the next part of every page.
fn new_section(reader: &mut Reader, own: AttentionSpec) -> Section {
    let offset = reader.layout.page_bytes();
    let section = Section { offset, heads: own.kv_heads, head_dim: own.head_dim, format: reader.kv_format };
    reader.layout.page_layers.push(PageLayer { section, rope: own.rope.map(|rope| rope.keys) });
    section
}

/// The owner's part of every page. Any K/V weights that the checkpoint has for this layer go unused.
fn shared_section(reader: &mut Reader, own: AttentionSpec, owner: &AttentionWeights) -> Result<Section> {
    let section = owner.attention.section;
    ensure!(
        section.heads == own.kv_heads && section.head_dim == own.head_dim,
        error!(Model, "layers that share K/V differ in shape").with_hint("get the model again")
    );
    for name in [KEYS, KEY_NORM, VALUES] {
        reader.skip(name);
    }
    Ok(section)
}

fn keys_and_values(
    reader: &mut Reader,
    spec: &Spec,
    own: AttentionSpec,
    key_rows: Rows,
    bias: Bias,
) -> Result<KeysAndValues> {
    let len = own.kv_heads * own.head_dim;
    if spec.family.fused_projections {
        let start = own.heads * own.head_dim;
        let k_proj = part_of_fused(reader, spec, own, Rows::Range { start, len })?;
        let v_proj = part_of_fused(reader, spec, own, Rows::Range { start: start + len, len })?;
        return Ok(KeysAndValues { k_proj, k_norm: None, v_proj: Some(v_proj), v_norm: None });
    }
    let shape = [len, spec.hidden];
    Ok(KeysAndValues {
        k_proj: reader.linear(KEYS, shape, key_rows, bias)?,
        k_norm: reader.optional_norm(spec.family.query_key_norms.then_some(KEY_NORM), own.head_dim)?,
        v_proj: if own.values_are_keys { None } else { Some(reader.linear(VALUES, shape, Rows::All, bias)?) },
        v_norm: if spec.family.value_norm { Some(reader.vector(vec![1.0; own.head_dim])) } else { None },
    })
}

fn recurrent(reader: &mut Reader, hidden: usize, delta: Delta) -> Result<RecurrentWeights> {
    let qkv = (name("linear_attn.in_proj_qkv", "attn_qkv"), delta.channels());
    let z = (name("linear_attn.in_proj_z", "attn_gate"), delta.value_width());
    let [qkv, z] = reader.pair("attn_qkv_gate", [qkv, z], hidden)?;
    let b = (name("linear_attn.in_proj_b", "ssm_beta"), delta.value_heads);
    let a = (name("linear_attn.in_proj_a", "ssm_alpha"), delta.value_heads);
    let [b, a] = reader.pair("ssm_beta_alpha", [b, a], hidden)?;

    let recurrence = recurrence(reader, delta)?;
    // This norm alone has no offset.
    let norm = reader.floats(name("linear_attn.norm.weight", "ssm_norm.weight"), delta.value_dim)?;
    Ok(RecurrentWeights {
        recurrence,
        in_proj: [qkv, z, a, b],
        norm: reader.vector(norm),
        out_proj: reader.matrix(name("linear_attn.out_proj", "ssm_out"), [hidden, delta.value_width()])?,
    })
}

/// Also gives the layer the next part of every state.
fn recurrence(reader: &mut Reader, delta: Delta) -> Result<Recurrence> {
    let channels = delta.channels();
    let by_channel = reader.floats(name("linear_attn.conv1d.weight", "ssm_conv1d.weight"), channels * delta.taps)?;
    let by_tap = (0..by_channel.len()).map(|i| by_channel[i % channels * delta.taps + i / channels]).collect();
    let mut rates = reader.floats(name("linear_attn.A_log", "ssm_a"), delta.value_heads)?;
    // GGUF stores the rates themselves, and safetensors the logarithms of their sizes.
    if !reader.is_gguf() {
        for rate in &mut rates {
            *rate = -libm::expf(*rate);
        }
    }
    let bias = reader.floats(name("linear_attn.dt_bias", "ssm_dt.bias"), delta.value_heads)?;

    let index = reader.layout.deltas.len();
    reader.layout.deltas.push(delta);
    Ok(Recurrence { index, filter: reader.vector(by_tap), rate: reader.vector(rates), bias: reader.vector(bias) })
}
