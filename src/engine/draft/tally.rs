//! Whether one more draft pays: whether it raises the tokens that a step is expected to give for its time.

use super::pace::StepCost;

/// A draft must promise this much more than it costs.
const MARGIN: f32 = 1.25;
/// And it must raise the expected tokens by this share, however cheap its row.
const LEAST_GAIN: f32 = 0.03;

/// The generating sequences' part of the coming step, with the drafts so far. In a full batch, no draft pays.
pub struct Tally {
    cost: StepCost,
    rows: usize,
    expected_tokens: f32,
}

impl Tally {
    /// Before any drafts, each sequence is sure of one token.
    pub fn new(cost: StepCost, sequences: usize, rows: usize) -> Self {
        Self { cost, rows, expected_tokens: sequences as f32 }
    }

    /// `chance` is that of the draft and all of its sequence's before it being right.
    pub fn pays(&self, chance: f32) -> bool {
        let now = self.cost.of(self.rows);
        let next = self.cost.of(self.rows + 1);
        chance / self.expected_tokens >= MARGIN * (next - now) / now + LEAST_GAIN
    }

    pub fn add(&mut self, chance: f32) {
        self.rows += 1;
        self.expected_tokens += chance;
    }
}
