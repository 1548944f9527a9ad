//! The exercises for each family of shaders. Their sizes are awkward on purpose: none fills its last tile or block.

use super::exercise::{Exercise, Operation};
use super::specimen::Specimen;
use crate::backend::{
    Activation, Attention, Delta, Experts, Format, KvFormat, Layout, Matrix, MatrixId, PageLayer, Part, Recurrence,
    Rope, RopeId, Section,
};
use crate::error::Result;

/// The rows of each matrix that rows come from.
pub const VOCABULARY: usize = 43;
/// More than a workgroup takes in one sweep.
const WIDTH: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trial {
    Rows,
    Products(Format),
    Attention(KvFormat),
    Experts,
    /// Each length of key has a shader of its own.
    Recurrence {
        key_dim: usize,
    },
}

impl Trial {
    /// What most models need.
    pub const USUAL: [Self; 3] = [Self::Rows, Self::Products(Format::Q8_0), Self::Attention(KvFormat::F16)];

    /// Those that cover what a model runs.
    pub fn for_model(matrices: &[Matrix], layout: &Layout, has_experts: bool) -> Vec<Self> {
        let products = matrices.iter().map(|matrix| Self::Products(matrix.format));
        let attention = layout.sections().map(|section| Self::Attention(section.format));
        let recurrence = layout.deltas.iter().map(|delta| Self::Recurrence { key_dim: delta.key_dim });
        let mut trials = vec![Self::Rows];
        for trial in products.chain(attention).chain(recurrence).chain(has_experts.then_some(Self::Experts)) {
            if !trials.contains(&trial) {
                trials.push(trial);
            }
        }
        trials
    }

    /// More than one tile of a product, or than one chunk of attention.
    pub(super) fn rows(self) -> usize {
        if matches!(self, Self::Attention(_)) { 270 } else { 37 }
    }

    /// How far a result may be from the CPU's, as a share of the largest. Where values are rounded on the way, the two
    /// may round one differently.
    pub(super) fn tolerance(self) -> f32 {
        match self {
            Self::Rows | Self::Recurrence { .. } => 1e-4,
            Self::Products(format) if format.is_float() => 1e-4,
            Self::Attention(KvFormat::F16) => 1e-3,
            Self::Products(_) | Self::Experts | Self::Attention(KvFormat::Q8) => 5e-3,
        }
    }

    pub(super) fn exercises(self, specimen: &mut Specimen) -> Result<Vec<Exercise>> {
        match self {
            Self::Rows => rows(specimen),
            Self::Products(format) => products(specimen, format),
            Self::Attention(format) => attention(specimen, format),
            Self::Experts => experts(specimen),
            Self::Recurrence { key_dim } => recurrence(specimen, key_dim),
        }
    }
}

fn inputs(specimen: &mut Specimen, width: usize) -> Result<MatrixId> {
    specimen.matrix(Format::F32, VOCABULARY, width)
}

fn each_on(x: MatrixId, operations: impl IntoIterator<Item = Operation>) -> Vec<Exercise> {
    operations.into_iter().map(|operation| Exercise { x, operation }).collect()
}

fn rows(specimen: &mut Specimen) -> Result<Vec<Exercise>> {
    let x = inputs(specimen, WIDTH)?;
    let y = inputs(specimen, WIDTH)?;
    let operations = [
        Operation::Norm(specimen.vector(WIDTH, 0.5, 1.5)),
        Operation::Norm(specimen.vector(WIDTH / 20, 0.5, 1.5)),
        Operation::Add(y),
        Operation::AddBias(specimen.vector(WIDTH, -1.0, 1.0)),
        Operation::Scale(0.3),
        Operation::SoftCap(0.5),
        Operation::Gate(Activation::Silu, y),
        Operation::Gate(Activation::Gelu, y),
        Operation::Gate(Activation::Sigmoid, y),
        Operation::Gate(Activation::Clamped, y),
        Operation::GateRows(inputs(specimen, 1)?),
        Operation::Columns(7..WIDTH - 2),
    ];
    Ok(each_on(x, operations))
}

/// Each of an output's parts has more than one stage of blocks.
fn products(specimen: &mut Specimen, format: Format) -> Result<Vec<Exercise>> {
    let width = if format.is_float() { WIDTH } else { 2304 + format.unit_weights() };
    let x = inputs(specimen, width)?;
    let sum = specimen.matrix(format, 76, width)?;
    let matrix = specimen.matrix(format, 76, width)?;
    let matrices = [specimen.matrix(format, 9, width)?, matrix, specimen.matrix(format, 20, width)?];

    let mut exercises = each_on(x, (0..matrices.len()).map(|taken| Operation::Project { matrices, taken }));
    exercises.push(Exercise { x, operation: Operation::ProjectOnto { sum, matrix } });
    exercises.push(Exercise { x: matrix, operation: Operation::Embed });
    Ok(exercises)
}

fn attention(specimen: &mut Specimen, format: KvFormat) -> Result<Vec<Exercise>> {
    let section = Section { offset: 0, heads: 2, head_dim: 76, format };
    let rope = Some(RopeId(0));
    let frequencies = (1..=30).map(|index| 1.0 / index as f32).collect();
    specimen.layout.ropes.push(Rope { frequencies, magnitude: 1.0, growth: None });
    specimen.layout.page_layers.push(PageLayer { section, rope });

    let whole = Attention { section, query_heads: 6, scale: 0.5, window: usize::MAX };
    let sliding = Attention { window: 10, ..whole };
    let sinks = Some(specimen.vector(whole.query_heads, -1.0, 3.0));
    let keys = inputs(specimen, section.width())?;
    let values = inputs(specimen, section.width())?;
    let operations = [
        Operation::Attend { attention: whole, rope, sinks: None, keys, values },
        Operation::Attend { attention: sliding, rope: None, sinks, keys, values },
    ];
    Ok(each_on(inputs(specimen, whole.query_heads * section.head_dim)?, operations))
}

fn experts(specimen: &mut Specimen) -> Result<Vec<Exercise>> {
    const COUNT: usize = 5;
    let [hidden, width] = [96, 160];
    let shape_of = |part| if matches!(part, Part::Down) { [hidden, width] } else { [width, hidden] };
    let mut matrices = Vec::new();
    for [outputs, inputs] in Part::ALL.map(shape_of).repeat(COUNT) {
        matrices.push(specimen.matrix(Format::Q8_0, outputs, inputs)?);
    }

    let activation = Activation::Silu;
    let plain = Experts {
        count: COUNT,
        chosen: 2,
        normalized: true,
        scales: None,
        activation,
        first: matrices[0],
        biases: None,
    };
    // They are about as large as what they are added to.
    let biases =
        [(width, 3e-2), (width, 3e-2), (hidden, 1e-5)].map(|(len, most)| specimen.vector(COUNT * len, -most, most));
    let scales = Some(specimen.vector(COUNT, 0.5, 1.5));
    let biased = Experts { chosen: 4, normalized: false, scales, biases: Some(biases), ..plain };
    let scores = inputs(specimen, COUNT)?;
    Ok(each_on(inputs(specimen, hidden)?, [plain, biased].map(|experts| Operation::Consult { experts, scores })))
}

fn recurrence(specimen: &mut Specimen, key_dim: usize) -> Result<Vec<Exercise>> {
    let neighbouring = Delta { key_heads: 2, value_heads: 4, key_dim, value_dim: 24, taps: 4, cycled: false };
    specimen.layout.deltas.extend([neighbouring, Delta { cycled: true, ..neighbouring }]);
    let filter = specimen.vector(neighbouring.taps * neighbouring.channels(), -1.0, 1.0);
    let rate = specimen.vector(neighbouring.value_heads, -1.0, -0.1);
    let bias = specimen.vector(neighbouring.value_heads, -1.0, 1.0);
    let a = inputs(specimen, neighbouring.value_heads)?;
    let b = inputs(specimen, neighbouring.value_heads)?;
    let operations = [0, 1].map(|index| Operation::Recur { layer: Recurrence { index, filter, rate, bias }, a, b });
    Ok(each_on(inputs(specimen, neighbouring.channels())?, operations))
}
