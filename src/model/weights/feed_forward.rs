//! Which tensors a layer's MLP and its experts take from a checkpoint.

use super::reader::{Name, Reader, Rows, Stack, name};
use super::{BranchNorms, CompanionWeights, FeedForward, Linear, Mlp, Sparse};
use crate::backend::{Experts, MatrixId, Part, VectorId};
use crate::error::Result;
use crate::model::families::Companion;
use crate::model::spec::{Bias, FeedForwardSpec, SparseSpec, Spec};

/// Gate, up and down.
type MlpNames = [Name<'static>; 3];

const PLAIN: MlpNames =
    [name("mlp.gate_proj", "ffn_gate"), name("mlp.up_proj", "ffn_up"), name("mlp.down_proj", "ffn_down")];
const SHARED: MlpNames = [
    name("mlp.shared_expert.gate_proj", "ffn_gate_shexp"),
    name("mlp.shared_expert.up_proj", "ffn_up_shexp"),
    name("mlp.shared_expert.down_proj", "ffn_down_shexp"),
];
const GATE_AND_UP: Name = name("mlp.gate_up_proj", "ffn_up");

pub fn read(reader: &mut Reader, spec: &Spec, own: FeedForwardSpec) -> Result<FeedForward> {
    Ok(match own {
        FeedForwardSpec::Dense { width } => FeedForward::Dense(mlp(reader, spec, PLAIN, width)?),
        FeedForwardSpec::Sparse(own) => FeedForward::Sparse(Sparse {
            router: router(reader, spec, own)?,
            companion: companion(reader, spec, own)?,
            experts: experts(reader, spec, own)?,
        }),
    })
}

fn mlp(reader: &mut Reader, spec: &Spec, names: MlpNames, width: usize) -> Result<Mlp> {
    let Spec { family, hidden, mlp_bias, .. } = *spec;
    let mut widening = |part: Part| match family.fused_projections {
        true => reader.linear(GATE_AND_UP, [2 * width, hidden], half(part, width), mlp_bias),
        false => reader.linear(names[part as usize], [width, hidden], Rows::All, mlp_bias),
    };
    Ok(Mlp {
        gate_proj: widening(Part::Gate)?,
        up_proj: widening(Part::Up)?,
        down_proj: reader.linear(names[Part::Down as usize], [hidden, width], Rows::All, mlp_bias)?,
    })
}

/// The gate's or up's rows of a tensor that has one after the other.
fn half(part: Part, width: usize) -> Rows {
    Rows::Range { start: part as usize * width, len: width }
}

/// It stays in floats, since a small error in a score can choose another expert.
fn router(reader: &mut Reader, spec: &Spec, own: SparseSpec) -> Result<Linear> {
    let bias = if own.mixture.biased { Bias::Required } else { Bias::Unstated };
    let router = reader.linear(name(own.mixture.router, "ffn_gate_inp"), [own.count, spec.hidden], Rows::All, bias)?;
    reader.keep_as_stored(router.weight);
    Ok(router)
}

fn companion(reader: &mut Reader, spec: &Spec, own: SparseSpec) -> Result<Option<CompanionWeights>> {
    Ok(match own.mixture.companion {
        Companion::None => None,
        Companion::SharedExpert => {
            let gate = reader.matrix(name("mlp.shared_expert_gate", "ffn_gate_inp_shexp"), [1, spec.hidden])?;
            reader.keep_as_stored(gate);
            Some(CompanionWeights::SharedExpert { mlp: mlp(reader, spec, SHARED, own.companion_width)?, gate })
        }
        Companion::DenseMlp => {
            let norms = branch_norms(reader, spec.hidden)?;
            Some(CompanionWeights::DenseMlp { mlp: mlp(reader, spec, PLAIN, own.companion_width)?, norms })
        }
    })
}

fn branch_norms(reader: &mut Reader, hidden: usize) -> Result<BranchNorms> {
    let router_scales = reader.floats(name("router.scale", "ffn_gate_inp.scale"), hidden)?;
    let root_of_width = (hidden as f32).sqrt();
    Ok(BranchNorms {
        mlp_output: reader.norm(name("post_feedforward_layernorm_1", "post_ffw_norm_1"), hidden)?,
        router_input: reader.vector(router_scales.iter().map(|scale| scale / root_of_width).collect()),
        experts_input: reader.norm(name("pre_feedforward_layernorm_2", "pre_ffw_norm_2"), hidden)?,
        experts_output: reader.norm(name("post_feedforward_layernorm_2", "post_ffw_norm_2"), hidden)?,
    })
}

fn experts(reader: &mut Reader, spec: &Spec, own: SparseSpec) -> Result<Experts> {
    let stacks = Part::ALL.map(|part| stack(reader, spec, own, part));
    let is_stacked = own.mixture.biased || reader.is_gguf() || reader.has(stacks[0].name, "");
    let mut matrices = Vec::new();
    for expert in 0..own.count {
        for (part, stack) in Part::ALL.into_iter().zip(stacks) {
            matrices.push(match is_stacked {
                true => reader.of_stack(stack, expert)?,
                false => of_one_expert(reader, spec, own, expert, part)?,
            });
        }
    }
    for part in Part::ALL {
        reader.check_alike(matrices[part as usize..].iter().step_by(Part::ALL.len()))?;
    }

    let [gate, up, down] = stacks;
    let biases = match own.mixture.biased {
        true => Some([reader.biases_of(gate)?, reader.biases_of(up)?, reader.biases_of(down)?]),
        false => None,
    };
    let SparseSpec { count, chosen, normalized, .. } = own;
    let scales = scales(reader, own)?;
    Ok(Experts { count, chosen, normalized, scales, activation: spec.family.activation, first: matrices[0], biases })
}

/// Where one part of every expert is, if a tensor holds them all.
fn stack(reader: &Reader, spec: &Spec, own: SparseSpec, part: Part) -> Stack {
    let SparseSpec { mixture, count, width, .. } = own;
    let is_interleaved = mixture.interleaved_columns && !reader.is_gguf();
    let both = name(mixture.gate_up, "ffn_gate_up_exps.weight");
    let is_apart = reader.is_gguf() && !reader.has(both, "");
    let (name, shape, rows) = match part {
        Part::Down => (name(mixture.down, "ffn_down_exps.weight"), [spec.hidden, width], Rows::All),
        Part::Gate if is_apart => (name("", "ffn_gate_exps.weight"), [width, spec.hidden], Rows::All),
        Part::Up if is_apart => (name("", "ffn_up_exps.weight"), [width, spec.hidden], Rows::All),
        _ if is_interleaved => (both, [2 * width, spec.hidden], Rows::Alternate { run: 1, first: part as usize }),
        _ => (both, [2 * width, spec.hidden], half(part, width)),
    };
    Stack { name, count, shape, rows, floats_in_columns: is_interleaved }
}

fn of_one_expert(reader: &mut Reader, spec: &Spec, own: SparseSpec, expert: usize, part: Part) -> Result<MatrixId> {
    let (projection, shape) = match part {
        Part::Gate => ("gate_proj", [own.width, spec.hidden]),
        Part::Up => ("up_proj", [own.width, spec.hidden]),
        Part::Down => ("down_proj", [spec.hidden, own.width]),
    };
    reader.matrix(name(&format!("{}.{expert}.{projection}", own.mixture.each), ""), shape)
}

fn scales(reader: &mut Reader, own: SparseSpec) -> Result<Option<VectorId>> {
    if own.mixture.companion != Companion::DenseMlp {
        return Ok(None);
    }
    let scales = reader.floats(name("router.per_expert_scale", "ffn_down_exps.scale"), own.count)?;
    Ok(Some(reader.vector(scales)))
}
