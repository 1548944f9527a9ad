//! How long a model's steps take, learned from the steps themselves.
//!
//! The speed of memory changes from second to second, and that of arithmetic hardly at all. A Kalman filter on the
//! logarithms of the two tells them apart, by how a step's time differs from that of the steps just before it.

use std::time::Duration;

/// A row's time over that of reading the weights, before any is measured. It is 0.05 to 0.6 on processors.
const USUAL_ROW_SHARE: f32 = 0.2;
/// A cap on a row's measured cost, so that steps that the system held up can't turn drafts off for good.
const DEAREST_ROW_SHARE: f32 = 0.6;
/// Standard deviations of logarithms: of that share, of one step's time, and of what a step changes in each bound.
const SHARE_DOUBT: f32 = 0.8;
const NOISE: f32 = 0.1;
const READING_DRIFT: f32 = 0.05;
const ROW_DRIFT: f32 = 0.03;
/// A step counts as at most this many standard deviations longer than was expected.
const GREATEST_SURPRISE: f32 = 2.5;
/// Noise only makes steps longer, so a short one is believed at once: no bound stays more than this far above it.
const GREATEST_EXCESS: f32 = 1.25;

#[derive(Default)]
pub struct Pace {
    estimate: Option<Estimate>,
    /// Whether a step without logits has run, and one with. The first of each may wait for weights from the disk, so
    /// its time isn't counted.
    is_warm: [bool; 2],
}

/// How long a step takes. Reading the weights bounds a short one, and arithmetic a long one.
#[derive(Clone, Copy, Debug)]
pub struct StepCost {
    /// Of reading the weights once.
    reading_seconds: f32,
    /// Of one row's arithmetic.
    row_seconds: f32,
}

struct Estimate {
    cost: StepCost,
    /// Of the logarithms of the cost's two fields.
    covariance: [[f32; 2]; 2],
}

impl Pace {
    pub fn observe(&mut self, rows: usize, has_logits: bool, elapsed: Duration) {
        let kind = usize::from(has_logits);
        if self.is_warm[kind] {
            let seconds = elapsed.as_secs_f32().max(f32::EPSILON);
            self.estimate.get_or_insert_with(|| Estimate::near(rows, seconds)).correct(rows, seconds);
        }
        self.is_warm[..=kind].fill(true);
    }

    /// Whether a step has been timed.
    pub fn is_known(&self) -> bool {
        self.estimate.is_some()
    }

    /// Until it [is known](Self::is_known), only the ratios of its times mean anything.
    pub fn step_cost(&self) -> StepCost {
        let cost = self.estimate.as_ref().map_or(StepCost::usual(1.0), |estimate| estimate.cost);
        StepCost { row_seconds: cost.row_seconds.min(DEAREST_ROW_SHARE * cost.reading_seconds), ..cost }
    }

    /// What a step would take, or 0 if that isn't known.
    pub fn seconds(&self, rows: usize) -> f32 {
        if self.is_known() { self.step_cost().seconds(rows) } else { 0.0 }
    }

    /// How many rows a long step gets through in this time, or 0 if that isn't known.
    pub fn rows_within(&self, seconds: f32) -> usize {
        self.estimate.as_ref().map_or(0, |estimate| (seconds / estimate.cost.row_seconds) as usize)
    }

    /// Whether the arithmetic of these rows takes less than half as long as reading the weights.
    pub fn are_nearly_free(&self, rows: usize) -> bool {
        let cost = self.step_cost();
        2.0 * rows as f32 * cost.row_seconds < cost.reading_seconds
    }
}

impl StepCost {
    fn usual(reading_seconds: f32) -> Self {
        Self { reading_seconds, row_seconds: USUAL_ROW_SHARE * reading_seconds }
    }

    /// Kernels fetch weights while they compute, though not perfectly. On a Zen 5, with AVX-512 or AVX2, this curve
    /// misses steps of 2 to 32 rows by about 4%, and any with a sharper bend by as much or more.
    pub fn seconds(self, rows: usize) -> f32 {
        self.reading_seconds.hypot(self.row_seconds * rows as f32)
    }
}

impl Estimate {
    /// One that fits this step, and is sure of neither bound.
    fn near(rows: usize, seconds: f32) -> Self {
        let cost = StepCost::usual(seconds / StepCost::usual(1.0).seconds(rows));
        Self { cost, covariance: [[1.0, 1.0], [1.0, 1.0 + SHARE_DOUBT.powi(2)]] }
    }

    /// Moves each bound towards what the step took, by as much as that bound decided it and is in doubt.
    fn correct(&mut self, rows: usize, seconds: f32) {
        let expected = self.cost.seconds(rows);
        let reading_part = (self.cost.reading_seconds / expected).powi(2);
        let row_part = 1.0 - reading_part;
        // A bound that no step shows mustn't come into so much doubt that it takes the blame for noise.
        self.covariance[0][0] += reading_part * READING_DRIFT.powi(2);
        self.covariance[1][1] += row_part * ROW_DRIFT.powi(2);

        let weighed = |[of_reading, of_row]: [f32; 2]| of_reading * reading_part + of_row * row_part;
        let with_step = self.covariance.map(weighed);
        let step_variance = weighed(with_step) + NOISE.powi(2);
        let surprise = (seconds / expected).ln().min(GREATEST_SURPRISE * step_variance.sqrt());
        let [reading_change, row_change] = with_step.map(|shared| (surprise * shared / step_variance).exp());
        let most_seconds = GREATEST_EXCESS * seconds;
        self.cost = StepCost {
            reading_seconds: (self.cost.reading_seconds * reading_change).min(most_seconds),
            row_seconds: (self.cost.row_seconds * row_change).min(most_seconds / rows as f32),
        };
        for (line, own) in self.covariance.iter_mut().zip(with_step) {
            for (entry, other) in line.iter_mut().zip(with_step) {
                *entry -= own * other / step_variance;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRUTH: StepCost = StepCost { reading_seconds: 0.05, row_seconds: 0.004 };

    fn warm() -> Pace {
        let mut pace = Pace::default();
        pace.observe(1, true, Duration::from_secs(2));
        pace
    }

    fn run(pace: &mut Pace, cost: StepCost, steps: &[usize]) {
        for &rows in steps {
            pace.observe(rows, true, Duration::from_secs_f32(cost.seconds(rows)));
        }
    }

    #[track_caller]
    fn assert_near_truth(pace: &Pace, rows: usize) {
        let ratio = pace.seconds(rows) / TRUTH.seconds(rows);
        assert!((0.85..1.2).contains(&ratio), "{ratio} for {rows} rows");
    }

    #[test]
    fn the_cost_of_a_row_is_learned_from_short_steps_alone() {
        let mut pace = warm();
        run(&mut pace, TRUTH, &[1, 3, 7, 5, 4].repeat(20));
        assert_near_truth(&pace, 16);
    }

    #[test]
    fn the_cost_of_a_short_step_is_learned_at_once_after_long_ones() {
        let mut pace = warm();
        run(&mut pace, TRUTH, &[256, 256, 256, 1]);
        assert_near_truth(&pace, 1);
        assert_near_truth(&pace, 256);
    }

    #[test]
    fn memory_that_slows_down_does_not_make_rows_dear() {
        let mut pace = warm();
        for reading_seconds in [0.05, 0.08, 0.05, 0.09] {
            run(&mut pace, StepCost { reading_seconds, ..TRUTH }, &[4, 12, 8, 14].repeat(10));
        }
        assert_near_truth(&pace, 256);
    }

    #[test]
    fn the_first_step_without_logits_and_the_first_with_are_not_counted() {
        let mut pace = Pace::default();
        for has_logits in [false, true] {
            pace.observe(30, has_logits, Duration::from_secs(2));
        }
        assert!(!pace.is_known());
        run(&mut pace, TRUTH, &[1]);
        assert_near_truth(&pace, 1);
    }

    #[test]
    fn a_step_that_was_held_up_is_soon_forgotten() {
        for place in [0, 1, 20] {
            let mut pace = warm();
            run(&mut pace, TRUTH, &vec![1; place]);
            pace.observe(3, true, Duration::from_secs(2));
            run(&mut pace, TRUTH, &[1, 2, 3, 2].repeat(10));
            assert_near_truth(&pace, 1);
            assert_near_truth(&pace, 4);
        }
    }
}
