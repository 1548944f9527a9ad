//! Where an engine's time goes.

use std::time::Duration;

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
