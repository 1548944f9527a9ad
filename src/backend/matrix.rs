//! A model's matrices as a back end receives them: still in the checkpoint's files, mapped and unread.

use crate::error::Error;
use crate::kernels::format::Format;
use memmap2::Mmap;
use std::sync::Arc;

/// A matrix in a checkpoint, one row for each output.
pub struct Matrix {
    /// The tensor that it is, or is part of.
    pub name: String,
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
    pub(super) fn row(&self, output: usize) -> &[u8] {
        let index = self.order.as_ref().map_or(output, |order| order[output] as usize);
        let size = self.stored.row_bytes(self.inputs);
        &self.file[self.offset + index * size..][..size]
    }

    pub(super) fn is_finite(&self, output: usize) -> bool {
        self.stored.is_finite(self.row(output), self.format)
    }

    pub fn bytes(&self) -> u64 {
        (self.outputs * self.format.row_bytes(self.inputs)) as u64
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MatrixId(pub usize);

pub fn not_finite(tensor: &str) -> Error {
    error!(Model, "the tensor `{tensor}` has a weight that is NaN, infinite or too large for its format")
        .with_hint("the model is damaged, so get it again")
}
