//! Where activations lie in the workspace.
//!
//! Room is given out in words for each row, and then multiplied by the rows of the pass. So every pass lays its
//! activations out alike, and one row's needs tell any pass's.

use crate::kernels::format::BLOCK;
use std::cell::Cell;
use std::ops::Range;
use std::sync::{Arc, Weak};

/// `[row][width]`, with each row padded to whole blocks. Dropping it frees its room.
pub struct Rows {
    pub(super) at: u32,
    pub(super) count: usize,
    pub(super) width: usize,
    pub(super) of: Whose,
    /// Whether its padding is zeros and its codes are written, as a product needs.
    pub(super) is_prepared: Cell<bool>,
    _claim: Arc<()>,
}

#[derive(Clone, Copy)]
pub enum Whose {
    All,
    Wanted,
}

/// A part of the workspace, for the activations of one set of rows.
#[derive(Default)]
pub struct Arena {
    start: usize,
    rows: usize,
    /// The words of a row that are taken, in order.
    claims: Vec<(Range<usize>, Weak<()>)>,
    /// The most that a row has needed.
    pub peak_words: usize,
}

impl Arena {
    pub fn begin(&mut self, start: usize, rows: usize) {
        self.start = start;
        self.rows = rows;
        self.claims.clear();
    }

    /// Junk, with `each` rows for each of the arena's.
    pub fn take(&mut self, of: Whose, each: usize, width: usize) -> Rows {
        let words = each * padded(width);
        self.claims.retain(|(_, claim)| claim.strong_count() > 0);
        let mut first = 0;
        let mut index = 0;
        while let Some((taken, _)) = self.claims.get(index).filter(|(taken, _)| taken.start < first + words) {
            first = taken.end;
            index += 1;
        }
        let claim = Arc::new(());
        self.claims.insert(index, (first..first + words, Arc::downgrade(&claim)));
        self.peak_words = self.peak_words.max(first + words);

        let at = (self.start + first * self.rows) as u32;
        Rows { at, count: each * self.rows, width, of, is_prepared: Cell::new(false), _claim: claim }
    }
}

impl Rows {
    pub fn width(&self) -> usize {
        self.width
    }

    /// From one row to the next.
    pub fn stride(&self) -> usize {
        padded(self.width)
    }

    pub fn words(&self) -> Range<usize> {
        self.at as usize..self.at as usize + self.count * self.stride()
    }
}

fn padded(width: usize) -> usize {
    width.next_multiple_of(BLOCK)
}
