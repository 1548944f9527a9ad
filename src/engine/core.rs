//! One engine's state: a model, its cache and its jobs, and how those jobs end.

use super::active::Active;
use super::draft::{Pace, Scout};
use super::job::{FinishReason, Job};
use super::lease::{LeaseId, Leases};
use super::sampler::Sampler;
use super::timings::Timings;
use crate::cache::{Cache, Hold, Label, Trail};
use crate::error::Result;
use crate::step::Runner;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

pub struct Core {
    pub(super) runner: Box<dyn Runner>,
    pub cache: Cache,
    pub(super) scout: Option<Scout>,
    pub(super) limits: Limits,
    pub(super) leases: Leases,
    pub(super) waiting: VecDeque<Active>,
    /// Oldest first.
    pub(super) running: Vec<(Active, Trail)>,
    /// Jobs that take no place in a step, and hold no memory.
    pub(super) paused: Vec<Active>,
    /// The limit at which memory ran out, until some is given back.
    pub(super) starved_at_bytes: Option<u64>,
    pub timings: Timings,
    pub(super) pace: Pace,
    pub(super) sampler: Sampler,
    pub(super) logits: Vec<f32>,
    /// Lets other threads see, without asking, whether this has been dropped.
    pub(super) pulse: Arc<()>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most prompt tokens in one step.
    pub step_rows: usize,
    /// The most sequences in one step.
    pub sequences: usize,
}

/// What the driver's other engines are doing.
#[derive(Clone, Copy)]
pub struct Neighbors {
    pub generating: bool,
    pub reading_prompt: bool,
    /// Whether one runs a job in memory that this engine could use, so that waiting may help.
    pub may_free_memory: bool,
    /// When the oldest of their jobs that wait for this engine's memory was submitted. Younger jobs wait behind it.
    pub starved_since: Option<Instant>,
}

pub struct Load {
    pub running: usize,
    pub waiting: usize,
    pub leases: usize,
}

impl Core {
    pub(super) fn new(runner: Box<dyn Runner>, cache: Cache, limits: Limits, leases: Leases) -> Self {
        Self {
            runner,
            cache,
            scout: None,
            limits,
            leases,
            waiting: VecDeque::new(),
            running: Vec::new(),
            paused: Vec::new(),
            starved_at_bytes: None,
            timings: Timings::default(),
            pace: Pace::default(),
            sampler: Sampler::default(),
            logits: Vec::new(),
            pulse: Arc::default(),
        }
    }

    /// The draft model's K/V, which is in the same memory as the top tier.
    pub fn scout_bytes(&self) -> u64 {
        self.scout.as_ref().map_or(0, Scout::used_bytes)
    }

    pub fn load(&self) -> Load {
        Load {
            running: self.running.len(),
            waiting: self.waiting.len() + self.paused.len(),
            leases: self.leases.holds().len(),
        }
    }

    pub fn check(&self) -> Result<(), String> {
        if let Some(scout) = &self.scout {
            scout.check(self.running.iter().filter_map(|(active, _)| active.drafter.pursuit.track()))?;
        }
        self.cache.check(self.running.iter().map(|(_, trail)| trail), self.leases.holds())
    }

    /// Ends background jobs, which would put back what is about to be removed.
    pub fn end_background(&mut self) {
        self.end_where(|active| active.job.background);
    }

    /// All of the scout's K/V goes too, since it is quick to make again.
    pub fn remove(&mut self, doomed: &dyn Fn(&Label) -> bool) {
        if let Some(scout) = &mut self.scout {
            scout.clear();
        }
        self.cache.remove(self.runner.slots(), doomed);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub(super) fn has_foreground(&self) -> bool {
        self.has_foreground_running() || self.waiting.iter().any(|active| !active.job.background)
    }

    pub(super) fn has_foreground_running(&self) -> bool {
        self.running.iter().any(|(active, _)| !active.job.background)
    }

    pub(super) fn is_generating(&self) -> bool {
        self.running.iter().any(|(active, _)| active.is_generating())
    }

    /// Whether a foreground job's prompt is being computed, or read from disk.
    pub(super) fn is_reading_prompt(&self) -> bool {
        let is_computing = self.running.iter().any(|(active, _)| !active.is_generating() && !active.job.background);
        is_computing || self.waiting.iter().any(|active| active.errand.is_some() && !active.job.background)
    }

    /// The foreground jobs that wait because there was no memory for them.
    pub(super) fn lacking_memory(&self) -> impl Iterator<Item = &Active> {
        self.waiting.iter().filter(|active| active.lacks_memory && !active.job.background)
    }

    pub(super) fn submit(&mut self, job: Job) {
        if !job.background {
            self.end_background();
        }
        self.waiting.push_back(Active::new(job));
    }

    pub(super) fn release(&mut self, lease: LeaseId) {
        let hold = self.leases.end(lease);
        self.release_hold(hold);
        self.starved_at_bytes = None;
    }

    pub(super) fn release_hold(&mut self, hold: Hold) {
        self.cache.release(self.runner.slots(), hold);
    }

    pub(super) fn fit_budget(&mut self) {
        if let Some(scout) = &mut self.scout {
            scout.fit_budget();
        }
        self.cache.fit_budget(self.runner.slots());
    }

    /// Frees memory for another engine, as far as no foreground job or lease holds it.
    pub(super) fn give_up(&mut self, bytes: u64) {
        self.end_background();
        let before = self.cache.account().used_bytes();
        self.cache.give_up(self.runner.slots(), bytes);
        if before - self.cache.account().used_bytes() < bytes {
            self.dismiss_scout();
        }
    }

    pub(super) fn end_all(&mut self) {
        self.waiting.extend(self.paused.drain(..));
        self.end_where(|_| true);
    }

    /// Ends, as interrupted, the jobs that `picked` says.
    pub(super) fn end_where(&mut self, picked: impl Fn(&Active) -> bool) {
        while let Some(index) = self.running.iter().position(|(active, _)| picked(active)) {
            self.end(index, Ok(FinishReason::Interrupted));
        }
        while let Some(index) = self.waiting.iter().position(&picked) {
            let active = self.waiting.remove(index).expect("the index is in range");
            active.report(Ok(FinishReason::Interrupted), None);
        }
    }

    /// Ends a running job, with a lease on its K/V.
    pub(super) fn end(&mut self, index: usize, reason: Result<FinishReason>) {
        let (mut active, trail) = self.running.remove(index);
        self.pause_scout(&mut active);
        let hold = self.cache.close(self.runner.slots(), trail, active.computed_keys());
        self.starved_at_bytes = None;
        for sequel in active.report(reason, Some(self.leases.issue(hold))).into_iter().rev() {
            self.waiting.push_front(Active::sequel(sequel));
        }
    }
}
