//! One step: schedule, run, sample, commit.

use super::active::Active;
use super::core::{Core, Neighbors};
use crate::cache::Trail;
use crate::error::{Error, ErrorKind, Result};
use crate::step::Span;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// From this many rows on, a step shows the speed of prefill.
const LONG_STEP_ROWS: usize = 8;

impl Core {
    /// Background rows are given up as soon as the count of `unseen` calls isn't 0.
    pub(super) fn step(&mut self, neighbors: Neighbors, unseen: &AtomicUsize) {
        self.schedule(neighbors);
        match self.run(unseen) {
            Ok(()) => self.commit(),
            Err(cause) => self.abandon(&cause),
        }
        self.prepare_scout(&|| unseen.load(Relaxed) > 0);
    }

    fn run(&mut self, unseen: &AtomicUsize) -> Result<()> {
        let spans: Vec<Span> = scheduled(&self.running).map(|(active, trail)| span(active, trail)).collect();
        if spans.is_empty() {
            return Ok(());
        }
        let is_unwanted =
            |active: &Active| active.is_cancelled() || (active.job.background && unseen.load(Relaxed) > 0);
        let abandon = || scheduled(&self.running).all(|(active, _)| is_unwanted(active));
        let started = Instant::now();
        self.runner.step(&spans, &abandon, &mut self.logits)?;
        self.count_time(started.elapsed());

        Ok(())
    }

    /// How many logits each wanted row has in this step.
    fn vocabulary(&self) -> usize {
        let wanted: usize = scheduled(&self.running).map(|(active, _)| active.wanted()).sum();
        self.logits.len() / wanted.max(1)
    }

    fn count_time(&mut self, elapsed: Duration) {
        let jobs = || scheduled(&self.running).map(|(active, _)| active);
        let rows = jobs().map(|active| active.rows.len()).sum();
        let prompt_rows = jobs().filter(|active| active.generated() == 0).map(|active| active.rows.len()).sum();
        self.timings.count_step(rows, prompt_rows, elapsed);
        let has_logits = jobs().any(|active| active.wanted() > 0);
        self.pace.observe(rows, has_logits, elapsed);
        if rows >= LONG_STEP_ROWS {
            let stats = self.cache.stats_mut();
            stats.timed_tokens += rows as u64;
            stats.timed_seconds += elapsed.as_secs_f64();
        }
    }

    fn commit(&mut self) {
        let vocabulary = self.vocabulary();
        let all_logits = std::mem::take(&mut self.logits);
        let mut rest = &all_logits[..];
        for index in 0..self.running.len() {
            let active = &self.running[index].0;
            if active.is_scheduled() {
                let logits = rest.split_off(..active.wanted() * vocabulary).expect("each wanted row has logits");
                self.commit_job(index, logits);
            }
        }
        self.logits = all_logits;
        for index in (0..self.running.len()).rev() {
            if let Some(outcome) = self.running[index].0.finish.take() {
                self.end(index, outcome);
            }
        }
    }

    fn commit_job(&mut self, index: usize, logits: &[f32]) {
        let (active, trail) = &mut self.running[index];
        let snapshot_at = active.next_snapshot();
        let generated_before = active.generated();
        let started = Instant::now();
        let real_rows = active.absorb(logits, &mut self.sampler);
        self.timings.sampling += started.elapsed();
        self.timings.generated_tokens += active.generated() - generated_before;
        self.timings.decoded_tokens += active.generated().saturating_sub(generated_before.max(1));

        // A page simply ignores a wrong draft. A state can't, so it goes back, and the right rows run again.
        let slots = self.runner.slots();
        if real_rows < active.rows.len() && self.cache.is_recurrent() {
            self.cache.restore_state(slots, trail);
        } else {
            self.cache.keep_state(slots, trail);
            active.computed += real_rows;
        }
        self.cache.commit(slots, trail, active.computed_keys());

        let others_may_resume_here = if self.cache.is_recurrent() {
            snapshot_at == Some(active.computed)
        } else {
            let prompt_has_ended = generated_before == 0 && active.generated() > 0;
            prompt_has_ended && !self.waiting.is_empty()
        };
        if others_may_resume_here {
            self.cache.snapshot(slots, trail, active.computed_keys());
        }
    }

    /// Takes back a step that didn't end. Unless it was only given up, its jobs fail.
    fn abandon(&mut self, cause: &Error) {
        for index in (0..self.running.len()).rev() {
            let (active, trail) = &mut self.running[index];
            if active.is_scheduled() {
                self.cache.restore_state(self.runner.slots(), trail);
                if cause.kind() != ErrorKind::Interrupted {
                    self.end(index, Err(cause.clone()));
                }
            }
        }
    }
}

fn scheduled(running: &[(Active, Trail)]) -> impl Iterator<Item = &(Active, Trail)> {
    running.iter().filter(|(active, _)| active.is_scheduled())
}

fn span<'a>(active: &'a Active, trail: &'a Trail) -> Span<'a> {
    Span {
        tokens: &active.rows,
        start: active.computed,
        pages: trail.pages(),
        state: trail.state(),
        wanted: active.wanted(),
    }
}
