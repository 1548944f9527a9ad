//! A step's activations. Their buffers are reused, so a step like an earlier one allocates nothing.

use crate::kernels::aligned::Aligned;
use crate::kernels::pool::Pool;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// The least floats of row-wise work that are worth a hand-off.
pub const GRAIN: usize = 8 * 1024;

/// `[row][width]`. The buffer may be longer.
pub struct Rows {
    buffer: Aligned<f32>,
    pub count: usize,
    pub width: usize,
    spare: Spare,
}

impl Rows {
    pub fn all(&self) -> &[f32] {
        self.rows(0..self.count)
    }

    pub fn all_mut(&mut self) -> &mut [f32] {
        self.rows_mut(0..self.count)
    }

    pub fn row(&self, index: usize) -> &[f32] {
        self.rows(index..index + 1)
    }

    pub fn rows(&self, rows: Range<usize>) -> &[f32] {
        &self.buffer[rows.start * self.width..rows.end * self.width]
    }

    pub fn rows_mut(&mut self, rows: Range<usize>) -> &mut [f32] {
        &mut self.buffer[rows.start * self.width..rows.end * self.width]
    }

    /// Calls `work` on each row, in parallel if there are enough.
    pub fn update(mut self, pool: &mut Pool, work: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        self.update_in_place(pool, work);
        self
    }

    pub fn update_in_place(&mut self, pool: &mut Pool, work: impl Fn(usize, &mut [f32]) + Sync) {
        let width = self.width;
        pool.each(self.all_mut(), width, GRAIN.div_ceil(width), work);
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        if let Ok(mut spare) = self.spare.0.lock() {
            spare.push(std::mem::take(&mut self.buffer));
        }
    }
}

/// The buffers of dropped rows.
#[derive(Clone, Default)]
pub struct Spare(Arc<Mutex<Vec<Aligned<f32>>>>);

impl Spare {
    /// Rows of junk, in the smallest buffer that fits. If none does, a new one replaces the largest.
    pub fn rows(&self, count: usize, width: usize) -> Rows {
        let len = count * width;
        let mut buffers = self.0.lock().expect("nothing panics under this lock");
        let misfit = |buffer: &Aligned<f32>| (buffer.len() < len, buffer.len().abs_diff(len));
        let best = (0..buffers.len()).min_by_key(|&index| misfit(&buffers[index]));
        let mut buffer = match best {
            Some(index) => buffers.swap_remove(index),
            None => Aligned::default(),
        };
        if buffer.len() < len {
            buffer = Aligned::zeroed(len);
        }
        Rows { buffer, count, width, spare: self.clone() }
    }
}
