//! The operations that a decoder is made of, and the devices that carry them out. Nothing here knows a family.
//!
//! On one back end, a row's result never depends on the other rows of its step.

pub mod candle;
pub mod cpu;
mod experts;
pub mod gpu;
mod layout;
mod matrix;
mod rope;
pub mod shift;
mod storage;

pub use crate::kernels::attention::Attention;
pub use crate::kernels::delta::Delta;
pub use crate::kernels::format::Format;
pub use crate::kernels::page::{KvFormat, Section};
pub use crate::kernels::rowwise::Activation;
pub use crate::kernels::{ARITHMETIC_VERSION, InstructionSet};
pub use experts::{Experts, Part};
pub use layout::{Layout, PageLayer, Recurrence, RopeId, VectorId};
pub use matrix::{Matrix, MatrixId, Pattern, RowOrder, not_finite};
pub use rope::{Growth, Rope};
pub use storage::{Encoding, Place, Storage, TileScales};

use crate::error::Result;
use crate::step::{Slots, Span, row_count, split_rows};
use std::borrow::Cow;
use std::ops::Range;

pub trait Backend: Send {
    /// Activations, `[row][width]`.
    type Rows;

    fn slots(&mut self) -> &mut dyn Slots;

    /// How many of the first rows can go through the layers in one pass. It is at least one.
    fn fitting_rows(&self, spans: &[Span]) -> usize {
        row_count(spans)
    }
    /// Prepares whatever all layers of a pass share.
    fn begin(&mut self, spans: &[Span]) -> Result<()>;
    /// Follows a pass that has begun, whether or not it failed.
    fn end(&mut self) {}
    fn embed(&mut self, spans: &[Span], table: MatrixId) -> Result<Self::Rows>;
    fn project<const N: usize>(&mut self, x: &Self::Rows, matrices: [MatrixId; N]) -> Result<[Self::Rows; N]>;
    /// Adds a projection of `x` to `sum`.
    fn project_onto(&mut self, sum: Self::Rows, x: &Self::Rows, matrix: MatrixId) -> Result<Self::Rows> {
        let [projected] = self.project(x, [matrix])?;
        self.add(sum, &projected)
    }
    /// RMS norm of each piece of a row that is as long as `weight`.
    fn norm(&mut self, x: &Self::Rows, weight: VectorId, epsilon: f32) -> Result<Self::Rows>;
    fn add(&mut self, x: Self::Rows, y: &Self::Rows) -> Result<Self::Rows>;
    fn add_bias(&mut self, x: Self::Rows, bias: VectorId) -> Result<Self::Rows>;
    fn scale(&mut self, x: Self::Rows, factor: f32) -> Result<Self::Rows>;
    /// `activation(gate) * x`
    fn gate(&mut self, activation: Activation, gate: Self::Rows, x: &Self::Rows) -> Result<Self::Rows>;
    /// Multiplies each row by the sigmoid of its one value in `gates`.
    fn gate_rows(&mut self, gates: &Self::Rows, x: Self::Rows) -> Result<Self::Rows>;
    /// Gives each row the weighted sum of the experts that its `scores` choose.
    fn consult(&mut self, experts: &Experts, scores: &Self::Rows, x: &Self::Rows) -> Result<Self::Rows>;
    fn columns(&mut self, x: &Self::Rows, columns: Range<usize>) -> Result<Self::Rows>;
    /// Rotates keys by `rope`, and writes them and the values to the spans' pages.
    fn store(
        &mut self,
        spans: &[Span],
        section: Section,
        rope: Option<RopeId>,
        keys: Self::Rows,
        values: &Self::Rows,
    ) -> Result<()>;
    /// Queries are rotated by `rope` first. `sinks` has a score for each query head, which takes its share of the
    /// weights and has no value.
    fn attend(
        &mut self,
        spans: &[Span],
        attention: Attention,
        rope: Option<RopeId>,
        sinks: Option<VectorId>,
        queries: Self::Rows,
    ) -> Result<Self::Rows>;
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
    /// `cap * tanh(x / cap)`
    fn soft_cap(&mut self, x: Self::Rows, cap: f32) -> Result<Self::Rows>;
    /// Completes all that was asked since [`begin`](Self::begin), and appends any `result` to `out`. A device that
    /// has to be waited for asks `abandon` meanwhile.
    fn finish(&mut self, result: Option<Self::Rows>, abandon: &dyn Fn() -> bool, out: &mut Vec<f32>) -> Result<()>;
}

/// Takes a step's rows through `forward`, in as many passes as the back end needs, and appends what it gives to `out`.
pub fn in_passes<B: Backend>(
    backend: &mut B,
    spans: &[Span],
    abandon: &dyn Fn() -> bool,
    out: &mut Vec<f32>,
    forward: impl Fn(&mut B, &[Span]) -> Result<Option<B::Rows>>,
) -> Result<()> {
    let mut pass = |backend: &mut B, spans: &[Span]| {
        backend.begin(spans)?;
        let outcome = forward(backend, spans).and_then(|result| backend.finish(result, abandon, out));
        backend.end();
        outcome
    };
    let mut rest = Cow::Borrowed(spans);
    loop {
        let rows = backend.fitting_rows(&rest);
        if rows == row_count(&rest) {
            return pass(backend, &rest);
        }
        let (first, later) = split_rows(&rest, rows);
        pass(backend, &first)?;
        rest = later.into();
    }
}
