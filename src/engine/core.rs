//! The engine's state, and one step: schedule, run, sample, commit.

use super::active::Active;
use super::job::{Finish, Job, Outcome};
use super::sampler::Sampler;
use super::{Leases, Limits};
use crate::cache::{Cache, Hold, Label, Trail};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::step::{Runner, Span};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub struct Core {
    pub(super) runner: Box<dyn Runner>,
    pub cache: Cache,
    pub(super) limits: Limits,
    pub(super) leases: Leases,
    pub(super) unseen: Arc<AtomicUsize>,
    pub(super) waiting: VecDeque<Active>,
    /// Oldest first.
    pub(super) running: Vec<(Active, Trail)>,
    /// Set when memory ran out, until some is given back.
    pub(super) starved: bool,
    pub timings: Timings,
    sampler: Sampler,
    logits: Vec<f32>,
}

/// Where the engine's time has gone. A step with both kinds of row is split by their counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    pub prefill: Duration,
    pub prefill_tokens: usize,
    pub decode: Duration,
    pub generated_tokens: usize,
    /// Drafting, sampling and whatever sinks do, such as detokenizing.
    pub sampling: Duration,
    /// The latest step with one row.
    pub(super) single_row: Duration,
    /// A row of the latest long step.
    pub(super) long_row: Duration,
}

impl Core {
    pub(super) fn new(
        runner: Box<dyn Runner>,
        cache: Cache,
        limits: Limits,
        leases: Leases,
        unseen: Arc<AtomicUsize>,
    ) -> Self {
        let (waiting, running, timings, sampler, logits) = Default::default();
        Self { runner, cache, limits, leases, unseen, waiting, running, starved: false, timings, sampler, logits }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// How many jobs are running, how many wait, and how many leases are out.
    pub fn load(&self) -> (usize, usize, usize) {
        (self.running.len(), self.waiting.len(), self.leases.holds.len())
    }

    pub fn check(&self) -> Result<(), String> {
        self.cache.check(self.running.iter().map(|(_, trail)| trail), self.leases.holds.values())
    }

    /// Ends background jobs, which would put back what is about to be removed.
    pub fn end_background(&mut self) {
        self.end_where(|active| active.job.background);
    }

    pub fn remove(&mut self, doomed: &dyn Fn(&Label) -> bool) -> Result<()> {
        self.cache.remove(self.runner.slots(), doomed)
    }

    pub(super) fn submit(&mut self, job: Job) {
        if !job.background {
            self.end_background();
        }
        self.waiting.push_back(Active::new(job));
    }

    pub(super) fn release(&mut self, lease: u64) {
        if let Some(hold) = self.leases.holds.remove(&lease) {
            self.release_hold(hold);
            self.starved = false;
        }
    }

    pub(super) fn release_hold(&mut self, hold: Hold) {
        self.cache.release(self.runner.slots(), hold);
    }

    pub(super) fn stop(mut self) {
        self.end_where(|_| true);
    }

    pub(super) fn step(&mut self) {
        self.end_where(Active::is_cancelled);
        self.admit();
        let started = Instant::now();
        self.plan();
        self.timings.sampling += started.elapsed();
        self.reserve();
        let outcome = self.run();
        self.commit(outcome);
    }

    fn run(&mut self) -> Result<()> {
        let scheduled = || self.running.iter().filter(|(active, _)| !active.rows.is_empty());
        let spans: Vec<Span> = scheduled()
            .map(|(active, trail)| Span {
                tokens: &active.rows,
                start: active.computed,
                pages: trail.pages(),
                state: trail.state(),
                wanted: active.wanted(),
            })
            .collect();
        if spans.is_empty() {
            return Ok(());
        }
        let unwanted =
            |active: &Active| active.is_cancelled() || (active.job.background && self.unseen.load(Relaxed) > 0);
        let started = Instant::now();
        self.runner.step(&spans, &|| scheduled().all(|(active, _)| unwanted(active)), &mut self.logits)?;

        // One NaN anywhere in a row's pass spreads to all of its logits.
        let row_len = (self.logits.len() / spans.iter().map(|span| span.wanted).sum::<usize>().max(1)).max(1);
        let finite = self.logits.iter().step_by(row_len).all(|logit| !logit.is_nan());
        ensure!(
            finite,
            error!(Model, "the model computed NaN, so its weights are damaged or overflow this type")
                .with_hint(phrase!["get the model again, or use ", Setting::Dtype, " f32"])
        );

        let (timings, elapsed) = (&mut self.timings, started.elapsed());
        let rows: usize = spans.iter().map(|span| span.tokens.len()).sum();
        let prompt_rows: usize =
            scheduled().filter(|(active, _)| active.generated() == 0).map(|(active, _)| active.rows.len()).sum();
        timings.prefill += elapsed.mul_f64(prompt_rows as f64 / rows as f64);
        timings.decode += elapsed.mul_f64((rows - prompt_rows) as f64 / rows as f64);
        timings.prefill_tokens += prompt_rows;
        match rows {
            1 if timings.single_row.is_zero() => timings.single_row = elapsed,
            1 => timings.single_row = (3 * timings.single_row + elapsed) / 4,
            8.. => {
                timings.long_row = elapsed / rows as u32;
                self.cache.stats_mut().timed_tokens += rows as u64;
                self.cache.stats_mut().timed_seconds += elapsed.as_secs_f64();
            }
            _ => {}
        }
        Ok(())
    }

    fn commit(&mut self, outcome: Result<()>) {
        let (slots, mut logits) = (self.runner.slots(), &self.logits[..]);
        let wanted: usize =
            self.running.iter().filter(|(active, _)| !active.rows.is_empty()).map(|(active, _)| active.wanted()).sum();
        let vocabulary = logits.len() / wanted.max(1);
        for (active, trail) in self.running.iter_mut().filter(|(active, _)| !active.rows.is_empty()) {
            if outcome.is_err() {
                self.cache.settle(slots, trail, false);
                continue;
            }
            let (started, snapshot, generated) = (Instant::now(), active.next_snapshot(), active.generated());
            let real_rows = active.absorb(
                logits.split_off(..active.wanted() * vocabulary).expect("each wanted row has logits"),
                &mut self.sampler,
            );
            self.timings.sampling += started.elapsed();
            self.timings.generated_tokens += active.generated() - generated;

            // A page simply ignores a wrong draft. A state can't, so it goes back, and the right rows run again.
            let keep = real_rows == active.rows.len() || !self.cache.is_recurrent();
            self.cache.settle(slots, trail, keep);
            active.computed += if keep { real_rows } else { 0 };
            let keys = &active.keys[..active.computed];
            self.cache.commit(slots, trail, keys);
            let at_edge = self.cache.is_recurrent() && snapshot == Some(active.computed);
            let prompt_is_awaited =
                generated == 0 && active.generated() > 0 && !self.waiting.is_empty() && !self.cache.is_recurrent();
            if at_edge || prompt_is_awaited {
                self.cache.snapshot(slots, trail, keys);
            }
        }
        let failure = outcome.err().filter(|cause| cause.kind() != ErrorKind::Interrupted);
        for index in (0..self.running.len()).rev() {
            let active = &self.running[index].0;
            match (&failure, active.finish) {
                (Some(cause), _) if !active.rows.is_empty() => self.end(index, Err(cause.clone())),
                (_, Some(finish)) => self.end(index, Ok(finish)),
                _ => {}
            }
        }
    }

    /// Ends, as interrupted, the jobs that `picked` says.
    fn end_where(&mut self, picked: impl Fn(&Active) -> bool) {
        while let Some(index) = self.running.iter().position(|(active, _)| picked(active)) {
            self.end(index, Ok(Finish::Interrupted));
        }
        while let Some(active) = self.waiting.iter().position(&picked).and_then(|index| self.waiting.remove(index)) {
            Self::report(active, Ok(Finish::Interrupted), None);
        }
    }

    pub(super) fn end(&mut self, index: usize, finish: Result<Finish, Error>) {
        let (active, trail) = self.running.remove(index);
        let hold = self.cache.close(self.runner.slots(), trail, &active.keys[..active.computed]);
        self.starved = false;
        Self::report(active, finish, Some(self.leases.issue(hold)));
    }

    pub(super) fn report(active: Active, finish: Result<Finish>, lease: Option<super::Lease>) {
        let (reused, drafted) = (active.reused.unwrap_or_default(), active.drafted);
        active.job.sink.finish(finish.map(|finish| Outcome { finish, reused, drafted, lease }));
    }
}
