//! What attention is asked for: a layer's heads and window, and the runs of rows that it is applied to.

use crate::kernels::page::Section;
use std::ops::Range;

/// Positions that are weighed together. Chunks start at multiples of this.
pub const CHUNK: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub section: Section,
    pub query_heads: usize,
    pub scale: f32,
    /// How many positions a query sees, its own included.
    pub window: usize,
}

#[derive(Clone, Copy)]
pub struct Queries<'a> {
    /// `[row][query head][dimension]`, with the rows of all runs one after another.
    pub rows: &'a [f32],
    /// For each query head, a score that takes its share of the weights and has no value.
    pub sinks: Option<&'a [f32]>,
}

/// Consecutive rows of one sequence.
pub trait Run: Sync {
    fn positions(&self) -> Range<usize>;
    fn page(&self, index: usize) -> &[u8];
}

impl Attention {
    /// How many query heads share one K/V head.
    #[inline]
    pub(super) fn sharing(self) -> usize {
        self.query_heads / self.section.heads
    }

    /// The floats in one query's partial.
    #[inline]
    pub(super) fn partial_len(self) -> usize {
        self.section.padded_dim() + 2
    }

    /// The positions that the query at `position` sees.
    #[inline]
    pub(super) fn visible(self, position: usize) -> Range<usize> {
        (position + 1).saturating_sub(self.window)..position + 1
    }
}
