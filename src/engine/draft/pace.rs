//! How long a model's steps take, learned from the steps themselves.

use std::time::Duration;

/// From this many rows on, a step shows the speed of prefill.
pub const LONG_STEP_ROWS: usize = 8;
/// A row's cost until both a short and a long step have been timed. Too high a one would never be corrected, since the
/// rows that would show it aren't tried.
const USUAL_ROW_SHARE: f32 = 0.25;
/// A cap on a row's measured cost, so that steps that the system held up can't turn drafts off for good.
const DEAREST_ROW_SHARE: f32 = 0.6;
/// The weight of the newest step.
const LEARNING_RATE: f32 = 0.3;
/// A step counts as at most this many times as long as was expected.
const GREATEST_SURPRISE: f32 = 2.0;
/// Noise only makes steps longer, so a short one is believed at once: no bound stays more than this far above it.
const GREATEST_EXCESS: f32 = 1.25;
/// How sharply one bound gives way to the other. Kernels fetch weights while they compute, so the bend is short.
const SHARPNESS: i32 = 6;

/// Reading the weights bounds a short step, and arithmetic a long one.
#[derive(Default)]
pub struct Pace {
    /// Of reading the weights once.
    reading_seconds: Option<f32>,
    /// Of one row's arithmetic.
    row_seconds: Option<f32>,
}

/// How long a step takes.
#[derive(Clone, Copy, Debug)]
pub struct StepCost {
    reading_seconds: f32,
    row_seconds: f32,
}

impl StepCost {
    /// This joins the two bounds smoothly.
    pub fn seconds(self, rows: usize) -> f32 {
        let arithmetic_share = self.row_seconds * rows as f32 / self.reading_seconds;
        self.reading_seconds * (1.0 + arithmetic_share.powi(SHARPNESS)).powf(1.0 / SHARPNESS as f32)
    }
}

impl Pace {
    pub fn observe(&mut self, rows: usize, elapsed: Duration) {
        let seconds = elapsed.as_secs_f32().max(f32::EPSILON);
        if !self.is_known() && rows < LONG_STEP_ROWS {
            // A prompt that took so long has most likely waited for the weights to come from the disk.
            self.row_seconds.take_if(|row_seconds| *row_seconds > DEAREST_ROW_SHARE * seconds);
        }
        self.reading_seconds = self.reading_seconds.map(|known| known.min(GREATEST_EXCESS * seconds));
        self.row_seconds = self.row_seconds.map(|known| known.min(GREATEST_EXCESS * seconds / rows as f32));
        match self.reading_seconds {
            _ if rows >= LONG_STEP_ROWS && (self.row_seconds.is_none() || !self.is_known()) => {
                self.row_seconds = Some(seconds / rows as f32);
            }
            Some(reading_seconds) => self.correct(reading_seconds, rows, seconds),
            None => self.reading_seconds = Some(seconds),
        }
    }

    /// Moves each bound towards what the step took, by as much as that bound decided it.
    fn correct(&mut self, reading_seconds: f32, rows: usize, seconds: f32) {
        let row_seconds = self.row_seconds.unwrap_or(USUAL_ROW_SHARE * reading_seconds);
        let expected = StepCost { reading_seconds, row_seconds }.seconds(rows);
        let surprise = (seconds / expected).min(GREATEST_SURPRISE);
        let reading_part = (reading_seconds / expected).powi(SHARPNESS);
        self.reading_seconds = Some(reading_seconds * surprise.powf(LEARNING_RATE * reading_part));
        self.row_seconds = Some(row_seconds * surprise.powf(LEARNING_RATE * (1.0 - reading_part)));
    }

    /// Whether a short step has been timed.
    pub fn is_known(&self) -> bool {
        self.reading_seconds.is_some()
    }

    /// Until it [is known](Self::is_known), only the ratios of its times mean anything.
    pub fn step_cost(&self) -> StepCost {
        let Some(reading_seconds) = self.reading_seconds else {
            return StepCost { reading_seconds: 1.0, row_seconds: USUAL_ROW_SHARE };
        };
        let row_seconds = self.row_seconds.unwrap_or(USUAL_ROW_SHARE * reading_seconds);
        StepCost { reading_seconds, row_seconds: row_seconds.min(DEAREST_ROW_SHARE * reading_seconds) }
    }

    /// What a step would take, as far as any has been timed.
    pub fn seconds(&self, rows: usize) -> f32 {
        if self.is_known() { self.step_cost().seconds(rows) } else { self.row_seconds.unwrap_or(0.0) * rows as f32 }
    }

    /// How many rows a long step gets through in this time, or 0 if that isn't known.
    pub fn rows_within(&self, seconds: f32) -> usize {
        self.row_seconds.map_or(0, |row_seconds| (seconds / row_seconds) as usize)
    }

    /// Whether the arithmetic of these rows takes less than half as long as reading the weights.
    pub fn are_nearly_free(&self, rows: usize) -> bool {
        let cost = self.step_cost();
        2.0 * rows as f32 * cost.row_seconds < cost.reading_seconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cost_of_a_row_is_learned_from_short_steps_alone() {
        let truth = StepCost { reading_seconds: 0.04, row_seconds: 0.006 };
        let mut pace = Pace::default();
        for rows in [1, 3, 7, 5, 4].repeat(40) {
            pace.observe(rows, Duration::from_secs_f32(truth.seconds(rows)));
        }
        let learned = pace.step_cost().row_seconds;
        assert!((0.0056..0.0068).contains(&learned), "{learned}");
    }

    #[test]
    fn a_prompt_that_waited_for_the_disk_does_not_make_rows_dear() {
        for rows in [1, 3] {
            let mut pace = Pace::default();
            pace.observe(30, Duration::from_secs(2));
            pace.observe(rows, Duration::from_millis(50));
            assert!(pace.seconds(3) < 0.055, "{} after {rows} rows", pace.seconds(3));
        }
    }

    #[test]
    fn a_first_step_that_waited_for_the_disk_is_forgotten_at_the_second() {
        let mut pace = Pace::default();
        pace.observe(1, Duration::from_secs(2));
        pace.observe(1, Duration::from_millis(50));
        assert!(pace.seconds(1) < 0.07, "{}", pace.seconds(1));
    }
}
