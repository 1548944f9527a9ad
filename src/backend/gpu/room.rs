//! How large a workspace is made, and how many of a step's rows then fit in one pass.

use super::shaders::WORD_BYTES;
use super::weights::too_large;
use crate::error::Result;
use crate::kernels::attention::CHUNK;
use crate::step::{PAGE_TOKENS, Span};

/// For all activations. Passes of a few hundred rows already fill a GPU.
const LARGEST_WORDS: usize = (512 << 20) / WORD_BYTES;
/// Of those, for attention's partial results, and for the rows that need logits.
const LARGEST_SHARE_WORDS: usize = (64 << 20) / WORD_BYTES;
/// For the lists of the sequences' pages.
const LARGEST_LIST_WORDS: usize = 1 << 20;
/// Activations take at most one in this many of the free bytes. The rest is for K/V.
const MEMORY_DIVISOR: usize = 4;

/// What will be asked of a back end.
#[derive(Clone, Copy)]
pub struct Demand {
    /// The most that a step usually has. More take several passes.
    pub rows: usize,
    /// No position reaches this.
    pub context: usize,
}

/// What each row of a pass takes, in words.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub row_words: usize,
    /// Besides, if it needs logits.
    pub wanted_words: usize,
    pub result_words: usize,
    /// For each chunk that it attends to.
    pub chunk_words: usize,
    /// Apart from the list of its pages.
    pub table_words: usize,
}

/// The activations are those of all rows, then those of the wanted rows, then attention's partial results.
#[derive(Clone, Copy, Default)]
pub struct Room {
    pub needs: Needs,
    rows: usize,
    wanted: usize,
    pub partial_words: usize,
    list_words: usize,
}

impl Room {
    pub fn new(needs: Needs, demand: Demand, buffer_bytes: usize, free_bytes: u64) -> Result<Self> {
        let buffer_words = buffer_bytes / WORD_BYTES;
        let row_partial_words = needs.chunk_words * demand.context.div_ceil(CHUNK);
        let row_list_words = demand.context.div_ceil(PAGE_TOKENS);
        let least_words = needs.row_words + needs.wanted_words + row_partial_words;
        let least_bytes = WORD_BYTES * least_words.max(needs.table_words + row_list_words);
        ensure!(least_bytes <= buffer_bytes, too_large("one token's work at this context", least_bytes, buffer_bytes));

        // One row has its room first, and the others share what that leaves.
        let affordable_words = free_bytes as usize / MEMORY_DIVISOR / WORD_BYTES;
        let mut spare_words = LARGEST_WORDS.min(buffer_words).min(affordable_words).saturating_sub(least_words);
        let share_words = LARGEST_SHARE_WORDS.min(spare_words / 4);
        let more = |words: usize, each: usize| (words / each.max(1)).min(demand.rows - 1);
        let more_partial_words = more(share_words, row_partial_words) * row_partial_words;
        let more_wanted = more(share_words, needs.wanted_words);
        spare_words -= more_partial_words + more_wanted * needs.wanted_words;

        let spare_table_words =
            buffer_words.min(affordable_words / 4).saturating_sub(needs.table_words + row_list_words);
        let more_lists = more(LARGEST_LIST_WORDS.min(spare_table_words / 2), row_list_words);
        Ok(Self {
            needs,
            rows: 1 + more(spare_words, needs.row_words).min(more(spare_table_words / 2, needs.table_words)),
            wanted: 1 + more_wanted,
            partial_words: row_partial_words + more_partial_words,
            list_words: (1 + more_lists) * row_list_words,
        })
    }

    /// How many of the first rows it has room for.
    pub fn fitting_rows(&self, spans: &[Span]) -> usize {
        let mut rows = 0;
        let mut spare_wanted = self.wanted;
        let mut spare_list_words = self.list_words;
        for span in spans {
            let list_words = span.positions().end.div_ceil(PAGE_TOKENS);
            if list_words > spare_list_words {
                assert!(rows > 0, "no position reaches the context");
                break;
            }
            if span.wanted > spare_wanted {
                rows += span.tokens.len() - (span.wanted - spare_wanted);
                break;
            }
            rows += span.tokens.len();
            spare_wanted -= span.wanted;
            spare_list_words -= list_words;
        }
        rows.min(self.rows)
    }

    pub fn wanted_at(&self) -> usize {
        self.rows * self.needs.row_words
    }

    pub fn partials_at(&self) -> usize {
        self.wanted_at() + self.wanted * self.needs.wanted_words
    }

    pub fn table_words(&self) -> usize {
        self.rows * self.needs.table_words + self.list_words
    }

    pub fn result_words(&self) -> usize {
        self.wanted * self.needs.result_words
    }
}
