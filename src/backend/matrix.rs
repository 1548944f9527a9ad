//! A model's matrices as a back end receives them: still in the checkpoint's files, mapped and unread.

use super::storage::Storage;
use crate::error::Error;
use crate::kernels::format::Format;
use std::borrow::Cow;

/// A matrix in a checkpoint, one row for each output. Its `Debug` form is part of the fingerprint.
#[derive(Debug)]
pub struct Matrix {
    /// The tensor that it is, or is part of.
    pub name: String,
    pub storage: Storage,
    pub stored: Format,
    /// The format to run in: `stored`, or one that floats are quantized to.
    pub format: Format,
    pub inputs: usize,
    pub outputs: usize,
    pub order: RowOrder,
}

/// Which of a tensor's rows is behind each output.
#[derive(Clone, Copy, Debug)]
pub struct RowOrder {
    pub first: usize,
    pub pattern: Pattern,
}

#[derive(Clone, Copy, Debug)]
pub enum Pattern {
    Plain,
    /// The rows of each head's two halves alternate.
    Interleaved {
        head_dim: usize,
    },
    /// After each run of rows, as many are left out.
    Alternating {
        run: usize,
    },
}

impl Matrix {
    /// In the format `stored`.
    pub(super) fn row(&self, output: usize) -> Cow<'_, [u8]> {
        self.storage.row(self.stored, self.inputs, self.order.stored_row(output))
    }

    pub fn bytes(&self) -> u64 {
        (self.outputs * self.format.row_bytes(self.inputs)) as u64
    }
}

impl RowOrder {
    pub fn stored_row(self, output: usize) -> usize {
        let offset = match self.pattern {
            Pattern::Plain => output,
            Pattern::Interleaved { head_dim } => {
                let half_dim = head_dim / 2;
                let half = output % head_dim / half_dim;
                output / head_dim * head_dim + output % half_dim * 2 + half
            }
            Pattern::Alternating { run } => output / run * 2 * run + output % run,
        };
        self.first + offset
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MatrixId(pub usize);

pub fn not_finite(tensor: &str) -> Error {
    error!(Model, "the tensor `{tensor}` has a weight that is NaN, infinite or too large for its format")
        .with_hint("the model is damaged, so get it again")
}
