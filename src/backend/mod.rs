//! The operations that a decoder is made of, and the devices that carry them out. Nothing here knows a family.
//!
//! On one back end, a row's result never depends on the other rows of its step.

pub mod candle;
pub mod cpu;
pub mod shift;

use crate::error::Result;
use crate::step::{SlotSizes, Slots, Span};
use memmap2::Mmap;
use std::ops::Range;
use std::sync::Arc;

pub use crate::kernels::attention::Attention;
pub use crate::kernels::delta::Delta;
pub use crate::kernels::format::Format;
pub use crate::kernels::page::Section;
pub use crate::kernels::rowwise::Activation;
pub use crate::kernels::{ARITHMETIC_VERSION, InstructionSet};

pub trait Backend: Slots + Send {
    /// Activations, `[row][width]`.
    type Rows;

    /// Prepares whatever all layers of a step share.
    fn begin(&mut self, spans: &[Span]) -> Result<()>;
    fn embed(&mut self, spans: &[Span], table: MatrixId) -> Result<Self::Rows>;
    fn project<const N: usize>(&mut self, x: &Self::Rows, matrices: [MatrixId; N]) -> Result<[Self::Rows; N]>;
    /// RMS norm of each piece of a row that is as long as `weight`.
    fn norm(&mut self, x: &Self::Rows, weight: VectorId, epsilon: f32) -> Result<Self::Rows>;
    fn add(&mut self, x: Self::Rows, y: &Self::Rows) -> Result<Self::Rows>;
    fn add_bias(&mut self, x: Self::Rows, bias: VectorId) -> Result<Self::Rows>;
    fn scale(&mut self, x: Self::Rows, factor: f32) -> Result<Self::Rows>;
    /// `activation(gate) * x`
    fn gate(&mut self, activation: Activation, gate: Self::Rows, x: &Self::Rows) -> Result<Self::Rows>;
    fn rotate(&mut self, x: Self::Rows, rope: RopeId, head_dim: usize) -> Result<Self::Rows>;
    fn columns(&mut self, x: &Self::Rows, columns: Range<usize>) -> Result<Self::Rows>;
    /// Writes keys and values to the spans' pages.
    fn store(&mut self, spans: &[Span], section: Section, keys: &Self::Rows, values: &Self::Rows) -> Result<()>;
    fn attend(&mut self, spans: &[Span], attention: Attention, queries: &Self::Rows) -> Result<Self::Rows>;
    /// Feeds rows of queries, keys and values, with their raw gates `a` and `b`, through the spans' states.
    fn recur(
        &mut self,
        spans: &[Span],
        layer: &Recurrence,
        qkv: Self::Rows,
        a: &Self::Rows,
        b: &Self::Rows,
    ) -> Result<Self::Rows>;
    /// Only the rows that need logits.
    fn wanted(&mut self, spans: &[Span], x: &Self::Rows) -> Result<Self::Rows>;
    /// Brings rows back from the device, as `cap * tanh(x / cap)` if there is a cap.
    fn read(&mut self, x: Self::Rows, cap: Option<f32>, out: &mut Vec<f32>) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct MatrixId(pub usize);

#[derive(Clone, Copy, Debug)]
pub struct VectorId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RopeId(pub usize);

/// A matrix in a checkpoint, one row for each output.
pub struct Matrix {
    pub file: Arc<Mmap>,
    pub offset: usize,
    pub stored: Format,
    /// The format to run in: `stored`, or one that floats are quantized to.
    pub format: Format,
    pub inputs: usize,
    pub outputs: usize,
    /// The stored row behind each output, if that isn't simply its index.
    pub order: Option<Vec<u32>>,
}

impl Matrix {
    fn row(&self, output: usize) -> &[u8] {
        let index = self.order.as_ref().map_or(output, |order| order[output] as usize);
        let size = self.stored.row_bytes(self.inputs);
        &self.file[self.offset + index * size..][..size]
    }

    pub fn bytes(&self) -> u64 {
        (self.outputs * self.format.row_bytes(self.inputs)) as u64
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Recurrence {
    /// Which of the layout's recurrent layers this is.
    pub index: usize,
    /// `[tap][channel]`
    pub filter: VectorId,
    /// Each value head's decay rate, which is negative.
    pub rate: VectorId,
    pub bias: VectorId,
}

/// Everything but the matrices that a back end holds for a model.
#[derive(Debug, Default)]
pub struct Layout {
    pub vectors: Vec<Vec<f32>>,
    /// Each rotary embedding's frequencies.
    pub ropes: Vec<Vec<f32>>,
    /// A page's sections in order, and how their keys were turned.
    pub sections: Vec<(Section, Option<RopeId>)>,
    pub deltas: Vec<Delta>,
}

impl Layout {
    pub fn page_bytes(&self) -> usize {
        self.sections.iter().map(|(section, _)| section.bytes()).sum()
    }

    /// Where a recurrent layer lies in a state, counted in floats.
    fn state_range(&self, index: usize) -> Range<usize> {
        let start: usize = self.deltas[..index].iter().map(|delta| delta.state_len()).sum();
        start..start + self.deltas[index].state_len()
    }

    pub fn sizes(&self) -> SlotSizes {
        SlotSizes {
            page_layers: self.sections.iter().map(|(section, _)| section.bytes()).collect(),
            state_layers: self.deltas.iter().map(|delta| 4 * delta.state_len()).collect(),
        }
    }
}
