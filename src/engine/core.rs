//! The engine's state: the jobs of one model, and how they begin and end.

use super::active::Active;
use super::job::{Finish, Job, Outcome};
use super::sampler::Sampler;
use super::{Leases, Limits};
use crate::cache::{Cache, Hold, Label, Trail};
use crate::error::{Error, Result};
use crate::step::Runner;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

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
    pub(super) sampler: Sampler,
    pub(super) logits: Vec<f32>,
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

    /// Ends, as interrupted, the jobs that `picked` says.
    pub(super) fn end_where(&mut self, picked: impl Fn(&Active) -> bool) {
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
