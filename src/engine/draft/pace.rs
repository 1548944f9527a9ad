//! How long a model's steps take, learned from the steps themselves.

use std::time::Duration;

/// From this many rows on, a step shows the speed of prefill.
pub const LONG_STEP_ROWS: usize = 8;
/// A row's cost until both a short and a long step have been timed.
const USUAL_ROW_SHARE: f32 = 0.35;
/// A cap on a row's measured cost, so that steps that the system held up can't turn drafts off for good.
const DEAREST_ROW_SHARE: f32 = 0.6;
/// The weight of the newest step.
const LEARNING_RATE: f32 = 0.3;
/// A step counts as at most this many times as long, or as short, as was expected.
const GREATEST_SURPRISE: f32 = 3.0;

/// Reading the weights bounds a short step, and arithmetic a long one.
#[derive(Default)]
pub struct Pace {
    /// Of reading the weights once.
    reading_seconds: Option<f32>,
    /// Of one row's arithmetic.
    row_seconds: Option<f32>,
}

/// How long a step takes, as a multiple of reading the weights.
#[derive(Clone, Copy, Debug)]
pub struct StepCost {
    pub row_share: f32,
}

impl StepCost {
    /// This joins the two bounds smoothly.
    pub fn of(self, rows: usize) -> f32 {
        (1.0 + (self.row_share * rows as f32).powi(3)).cbrt()
    }
}

impl Pace {
    pub fn observe(&mut self, rows: usize, elapsed: Duration) {
        let seconds = elapsed.as_secs_f32().max(f32::EPSILON);
        match (self.reading_seconds, self.row_seconds) {
            (None, _) if rows == 1 => self.reading_seconds = Some(seconds),
            (None, _) | (_, None) if rows >= LONG_STEP_ROWS => self.row_seconds = Some(seconds / rows as f32),
            (None, _) => {}
            (Some(reading_seconds), _) => self.correct(reading_seconds, rows, seconds),
        }
    }

    /// Moves each bound towards what the step took, by as much as that bound decided it.
    fn correct(&mut self, reading_seconds: f32, rows: usize, seconds: f32) {
        let row_seconds = self.row_seconds.unwrap_or(USUAL_ROW_SHARE * reading_seconds);
        let cost = StepCost { row_share: row_seconds / reading_seconds }.of(rows);
        let surprise = (seconds / (cost * reading_seconds)).clamp(GREATEST_SURPRISE.recip(), GREATEST_SURPRISE);
        let reading_part = cost.powi(-3);
        self.reading_seconds = Some(reading_seconds * surprise.powf(LEARNING_RATE * reading_part));
        self.row_seconds = Some(row_seconds * surprise.powf(LEARNING_RATE * (1.0 - reading_part)));
    }

    pub fn step_cost(&self) -> StepCost {
        let row_share = match (self.row_seconds, self.reading_seconds) {
            (Some(row), Some(reading)) => (row / reading).min(DEAREST_ROW_SHARE),
            _ => USUAL_ROW_SHARE,
        };
        StepCost { row_share }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cost_of_a_row_is_learned_from_short_steps_alone() {
        let truth = StepCost { row_share: 0.15 };
        let mut pace = Pace::default();
        for rows in [1, 3, 2, 5, 4].repeat(40) {
            pace.observe(rows, Duration::from_millis(50).mul_f32(truth.of(rows)));
        }
        let learned = pace.step_cost().row_share;
        assert!((0.14..0.17).contains(&learned), "{learned}");
    }
}
