//! Whether one more draft pays: whether it raises the tokens that a step is expected to give for its time.

use super::pace::{Pace, StepCost};

/// A draft must promise this much more than it costs.
const MARGIN: f32 = 1.1;
/// And it must raise the expected tokens by this share of one sequence's, however cheap its row.
const LEAST_GAIN: f32 = 0.02;

/// The generating sequences' part of the coming step, with the drafts so far. In a full batch, no draft pays.
pub struct Tally {
    cost: StepCost,
    sequences: usize,
    rows: usize,
    expected_tokens: f32,
    /// The time that has gone into guessing.
    spent_seconds: f32,
}

impl Tally {
    /// Before any drafts, each sequence is sure of one token.
    pub fn new(pace: &Pace, sequences: usize, rows: usize) -> Self {
        Self { cost: pace.step_cost(), sequences, rows, expected_tokens: sequences as f32, spent_seconds: 0.0 }
    }

    pub fn is_alone(&self) -> bool {
        self.sequences == 1
    }

    pub fn seconds(&self) -> f32 {
        self.cost.seconds(self.rows) + self.spent_seconds
    }

    /// `chance` is that of the draft and all of its sequence's before it being right.
    pub fn pays(&self, chance: f32) -> bool {
        self.surplus(chance, 0.0) >= 0.0
    }

    /// By what share the speed would rise, beyond the margins, with a draft that takes this long to guess.
    pub fn surplus(&self, chance: f32, guess_seconds: f32) -> f32 {
        let added_seconds = self.cost.seconds(self.rows + 1) - self.cost.seconds(self.rows) + guess_seconds;
        let least_gain = LEAST_GAIN / self.sequences as f32;
        chance / self.expected_tokens - MARGIN * added_seconds / self.seconds() - least_gain
    }

    pub fn spend(&mut self, seconds: f32) {
        self.spent_seconds += seconds;
    }

    pub fn add(&mut self, chance: f32) {
        self.rows += 1;
        self.expected_tokens += chance;
    }
}
