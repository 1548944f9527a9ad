//! Keeps each submission short. A desktop's watchdog resets a GPU that is busy with one for a few seconds, and
//! nothing can stop one that has begun.

use super::shaders::TILE_ROWS;
use crate::step::Span;
use std::time::Duration;

const PASS_SECONDS: f64 = 0.5;
/// Multiplications in a pass, until one has been timed. The slowest GPUs do as many in that time.
const FIRST_BUDGET: f64 = 50e9;

/// The multiplications that one row takes.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub fixed: f64,
    /// For each position before it.
    pub each_position: f64,
}

pub struct Watchdog {
    work: Work,
    budget: f64,
}

impl Watchdog {
    pub fn new(work: Work) -> Self {
        Self { work, budget: FIRST_BUDGET }
    }

    /// How many of the first rows a pass has time for. It is at least one, and is cut to whole tiles.
    pub fn fitting_rows(&self, spans: &[Span]) -> usize {
        let mut spare = self.budget.max(self.least_budget());
        let too_many = self.of_rows(spans).position(|work| {
            spare -= work;
            spare < 0.0
        });
        match too_many {
            Some(rows) if rows > TILE_ROWS => rows - rows % TILE_ROWS,
            Some(rows) => rows.max(1),
            None => usize::MAX,
        }
    }

    pub fn of_pass(&self, spans: &[Span]) -> f64 {
        self.of_rows(spans).sum()
    }

    /// A small pass waits for memory, and so says nothing of the time that arithmetic takes.
    pub fn observe(&mut self, work: f64, elapsed: Duration) {
        if work >= self.least_budget() / 2.0 {
            self.budget = work / elapsed.as_secs_f64() * PASS_SECONDS;
        }
    }

    fn of_rows(&self, spans: &[Span]) -> impl Iterator<Item = f64> {
        spans
            .iter()
            .flat_map(Span::positions)
            .map(|position| self.work.fixed + position as f64 * self.work.each_position)
    }

    /// Less than a tile takes about as long as a whole one.
    fn least_budget(&self) -> f64 {
        1.5 * TILE_ROWS as f64 * self.work.fixed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompt(start: usize) -> [Span<'static>; 1] {
        [Span { tokens: &[0; 1000], start, pages: &[], state: None, wanted: 1 }]
    }

    #[test]
    fn passes_shrink_on_a_slow_device_and_late_in_a_long_sequence() {
        let mut watchdog = Watchdog::new(Work { fixed: 1e9, each_position: 1e6 });
        watchdog.observe(100e9, Duration::from_millis(10));
        assert!(watchdog.fitting_rows(&prompt(0)) >= 1000);
        watchdog.observe(100e9, Duration::from_millis(250));
        assert_eq!(watchdog.fitting_rows(&prompt(0)), 160);
        assert_eq!(watchdog.fitting_rows(&prompt(100_000)), 1);
    }

    #[test]
    fn a_slow_reply_doesnt_shorten_the_next_prompts_passes() {
        let mut watchdog = Watchdog::new(Work { fixed: 1e8, each_position: 0.0 });
        watchdog.observe(1e8, Duration::from_secs(1));
        assert_eq!(watchdog.fitting_rows(&prompt(0)), 480);
    }
}
