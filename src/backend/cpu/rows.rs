//! A step's activations. Their buffers are reused, so a step like an earlier one allocates nothing.

use crate::kernels::pool::Pool;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// The least floats of row-wise work that are worth a hand-off.
pub const GRAIN: usize = 8 * 1024;

/// Buffers of dropped rows. Once a step has run, later ones find theirs here.
pub type Spare = Arc<Mutex<Vec<Vec<f32>>>>;

pub struct Rows {
    pub(super) buffer: Vec<f32>,
    pub(super) count: usize,
    pub(super) width: usize,
    pub(super) spare: Spare,
}

impl Rows {
    pub(super) fn all(&self) -> &[f32] {
        self.rows(0..self.count)
    }

    pub(super) fn all_mut(&mut self) -> &mut [f32] {
        self.rows_mut(0..self.count)
    }

    pub(super) fn row(&self, index: usize) -> &[f32] {
        self.rows(index..index + 1)
    }

    pub(super) fn rows(&self, rows: Range<usize>) -> &[f32] {
        &self.buffer[rows.start * self.width..rows.end * self.width]
    }

    pub(super) fn rows_mut(&mut self, rows: Range<usize>) -> &mut [f32] {
        &mut self.buffer[rows.start * self.width..rows.end * self.width]
    }

    /// Calls `work` on each row, in parallel if there are enough.
    pub(super) fn update(mut self, pool: &mut Pool, work: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        let width = self.width;
        pool.each(self.all_mut(), width, GRAIN.div_ceil(width), work);
        self
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        if let Ok(mut spare) = self.spare.lock() {
            spare.push(std::mem::take(&mut self.buffer));
        }
    }
}
