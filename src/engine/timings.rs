//! Where an engine's time goes, and what that says of the cost of a row.

use super::draft::StepCost;
use std::time::Duration;

/// From this many rows on, a step shows the speed of prefill.
pub const LONG_STEP_ROWS: usize = 8;
/// A row's cost until both a short and a long step have been timed.
const USUAL_ROW_SHARE: f32 = 0.35;
/// A cap on a row's measured cost, so that one step that the system held up can't turn drafts off for good.
const DEAREST_ROW_SHARE: f32 = 0.6;

/// Where a runtime's time has gone. A step with both kinds of row is split by their counts.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Timings {
    /// Reading prompts.
    pub prefill: Duration,
    /// The prompt tokens that were computed.
    pub prefill_tokens: usize,
    /// Generating.
    pub decode: Duration,
    /// The tokens that were generated.
    pub generated_tokens: usize,
    /// Those of them that the time of generating went into. A reply's first token comes from reading its prompt.
    pub decoded_tokens: usize,
    /// Drafting, sampling and turning tokens into text.
    pub sampling: Duration,
}

impl Timings {
    pub(super) fn count_step(&mut self, rows: usize, prompt_rows: usize, elapsed: Duration) {
        let prompt_time = elapsed.mul_f64(prompt_rows as f64 / rows as f64);
        self.prefill += prompt_time;
        self.decode += elapsed.saturating_sub(prompt_time);
        self.prefill_tokens += prompt_rows;
    }
}

/// The times of the latest steps.
#[derive(Default)]
pub struct Pace {
    /// Of a step with one row, smoothed.
    single_row: Option<Duration>,
    /// Of each row of a long step.
    long_row: Option<Duration>,
}

impl Pace {
    pub fn observe(&mut self, rows: usize, elapsed: Duration) {
        match rows {
            1 => self.single_row = Some(self.single_row.map_or(elapsed, |before| (3 * before + elapsed) / 4)),
            LONG_STEP_ROWS.. => self.long_row = Some(elapsed / rows as u32),
            _ => {}
        }
    }

    pub fn step_cost(&self) -> StepCost {
        let row_share = match (self.long_row, self.single_row) {
            (Some(long), Some(single)) => long.div_duration_f32(single).min(DEAREST_ROW_SHARE),
            _ => USUAL_ROW_SHARE,
        };
        StepCost { row_share }
    }
}
