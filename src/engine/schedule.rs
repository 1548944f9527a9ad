//! Which jobs run, and which of their rows go into the next step.
//!
//! Sequences that are generating always get their rows. Prompts share what is left, in chunks that
//! are kept short while anyone is waiting for tokens. When memory runs out, the youngest job goes back to wait.

use super::active::Active;
use super::core::{Core, Neighbors};
use super::job::FinishReason;
use crate::cache::{Trail, common_len};
use crate::error::{ErrorKind, Result};
use crate::step::{Kind, PAGE_TOKENS};
use std::time::Duration;

/// A job waits for another's prompt if that saves it at least this many tokens.
const WORTH_WAITING: usize = 16;
/// The share of a step's rows that prompts get beside generating sequences, or in the background.
const SHORT_STEP_DIVISOR: usize = 8;
/// The most pages, and the most states, that a job takes in one step beyond those of its prompt.
const SPARE_SLOTS: u64 = 3;

/// How long an engine with nothing else to do waits for the disk before it looks for new jobs.
const IDLE_WAIT: Duration = Duration::from_millis(2);

impl Core {
    pub(super) fn schedule(&mut self, neighbors: Neighbors) {
        self.end_where(Active::is_cancelled);
        self.set_paused_aside();
        self.admit(neighbors);
        self.plan(neighbors);
        self.draft(neighbors);
        self.reserve(neighbors);
    }

    /// How much more memory than is free the next step may need. A waiting job counts only once it has been tried,
    /// since the cache may have its prompt, or room to make.
    pub(super) fn shortfall_bytes(&self) -> u64 {
        let sizes = self.cache.sizes();
        let arriving = self.lacking_memory().next();
        let jobs = self.running.len() as u64 + u64::from(arriving.is_some());
        let prompt_pages = arriving.map_or(0, |active| active.keys.len().div_ceil(PAGE_TOKENS));
        let spare_bytes = jobs * SPARE_SLOTS * (sizes.bytes(Kind::Page) + sizes.bytes(Kind::State));
        let wanted_bytes = prompt_pages as u64 * sizes.bytes(Kind::Page) + spare_bytes;
        let account = self.cache.account();
        // The engine's own scout gives way before another engine does.
        (account.used_bytes() + wanted_bytes).saturating_sub(account.limit_bytes() + self.scout_bytes())
    }

    /// Puts the jobs that are no longer paused before those that have yet to start.
    pub(super) fn wake(&mut self) {
        for active in self.paused.extract_if(.., |active| !active.is_paused()) {
            self.waiting.push_front(active);
        }
    }

    fn set_paused_aside(&mut self) {
        while let Some(index) = self.running.iter().position(|(active, _)| active.is_paused()) {
            let active = self.take_off(index);
            self.paused.push(active);
            self.starved_at_bytes = None;
        }
    }

    fn admit(&mut self, neighbors: Neighbors) {
        let most_considered = 2 * self.limits.sequences;
        // Those that have been put in front would wait for such an errand for ever.
        for active in self.waiting.iter_mut().skip(most_considered) {
            active.errand = None;
        }
        let mut index = 0;
        while index < self.waiting.len().min(most_considered) && self.running.len() < self.limits.sequences {
            let may_get_memory = !self.running.is_empty() || neighbors.may_free_memory;
            if self.is_starved() && may_get_memory {
                return;
            }
            let is_behind = neighbors.starved_since.is_some_and(|since| since < self.waiting[index].submitted);
            if is_behind || self.should_wait(index) || self.awaits_disk(index, neighbors) {
                index += 1;
                continue;
            }
            let mut active = self.waiting.remove(index).expect("the index is in range");
            let opened = self.open(&mut active);
            active.errand = None;
            active.lacks_memory = opened.is_err();
            match opened {
                Ok(trail) => self.begin(active, trail),
                Err(cause) if cause.kind() == ErrorKind::Memory && self.dismiss_scout() => {
                    self.waiting.insert(index, active);
                }
                Err(cause) if cause.kind() == ErrorKind::Memory && may_get_memory => {
                    self.waiting.insert(index, active);
                    self.starve();
                }
                // A job that has just ended may be about to give its memory back.
                Err(cause) if cause.kind() == ErrorKind::Memory && !active.refused => {
                    active.refused = true;
                    self.waiting.insert(index, active);
                    return;
                }
                Err(cause) => {
                    active.report(Err(cause), None);
                }
            }
        }
    }

    fn begin(&mut self, active: Active, trail: Trail) {
        let is_all_cached = active.pending() == 0 && !active.job.background;
        self.running.push((active, trail));
        if is_all_cached {
            self.end(self.running.len() - 1, Ok(FinishReason::Stop));
        }
    }

    fn starve(&mut self) {
        self.starved_at_bytes = Some(self.cache.account().limit_bytes());
    }

    /// The limit rises when another engine gives memory back.
    fn is_starved(&self) -> bool {
        self.starved_at_bytes.is_some_and(|limit_bytes| self.cache.account().limit_bytes() <= limit_bytes)
    }

    /// Whether a running job is about to compute the beginning of this one's prompt.
    fn should_wait(&mut self, index: usize) -> bool {
        let candidate = &self.waiting[index];
        if candidate.job.background {
            return !self.running.is_empty();
        }
        for (active, _) in &mut self.running {
            if active.generated() > 0 || active.job.terms.root != candidate.job.terms.root {
                continue;
            }
            let common = common_len(&active.keys, candidate.reusable());
            // A state is of use only once it has been kept, however near to that the other job is.
            let awaits_state =
                self.cache.is_recurrent() && common > active.computed && active.job.edges.contains(&common);
            if awaits_state || common >= active.computed + WORTH_WAITING {
                if !active.job.edges.contains(&common) {
                    active.job.edges.push(common);
                }
                return true;
            }
        }
        false
    }

    /// While anyone is generating, another thread reads a job's K/V from disk, for one job at a time.
    fn awaits_disk(&mut self, index: usize, neighbors: Neighbors) -> bool {
        let active = &self.waiting[index];
        if let Some(errand) = &active.errand {
            let has_other_work = !self.running.is_empty() || neighbors.generating;
            return !errand.ends_within(if has_other_work { Duration::ZERO } else { IDLE_WAIT });
        }
        let is_anyone_reading = self.waiting.iter().any(|other| other.errand.is_some());
        if !self.is_generating() && !neighbors.generating && !is_anyone_reading {
            return false;
        }
        let Some(wanted) = self.cache.wanted_from_disk(active.job.terms.root, active.reusable()) else { return false };
        if is_anyone_reading {
            return true;
        }
        self.waiting[index].errand = self.cache.send_for(wanted);
        self.waiting[index].errand.is_some()
    }

    fn open(&mut self, active: &mut Active) -> Result<Trail> {
        let slots = self.runner.slots();
        let (mut trail, found) = self.cache.open(slots, active.reusable(), active.job.terms.clone())?;
        if let Err(cause) = self.cache.reserve(slots, &mut trail, active.keys.len()) {
            let hold = self.cache.close(slots, trail, &active.keys[..found.len]);
            self.release_hold(hold);
            return Err(cause);
        }
        active.computed = found.len;
        active.refused = false;
        // Two prompts have parted here, and a third may.
        if found.paged_len >= found.len + WORTH_WAITING {
            active.job.edges.push(found.paged_len);
        }
        if active.reused.is_none() && !active.job.background {
            self.cache.stats_mut().count_lookup(active.keys.len(), found.len, found.from_disk);
        }
        active.reused.get_or_insert(found);
        active.report_progress(found.len);
        Ok(trail)
    }

    fn plan(&mut self, neighbors: Neighbors) {
        let is_short = self.is_generating() || neighbors.generating || !self.has_foreground_running();
        let mut rows_left = self.limits.step_rows.div_ceil(if is_short { SHORT_STEP_DIVISOR } else { 1 });

        // Each prompt first gets an equal share, so that a short one isn't stuck behind a long one.
        let mut order: Vec<&mut Active> = self.running.iter_mut().map(|(active, _)| active).collect();
        order.sort_by_key(|active| active.pending());
        let mut prompts_left = order.iter().filter(|active| !active.is_generating()).count();
        for active in order {
            if active.is_generating() {
                active.plan(active.pending());
                continue;
            }
            let mut most = rows_left.div_ceil(prompts_left);
            if self.cache.is_recurrent()
                && let Some(snapshot_at) = active.next_snapshot()
            {
                most = most.min(snapshot_at - active.computed);
            }
            active.plan(most);
            rows_left -= active.rows.len();
            prompts_left -= 1;
        }
    }

    /// Finds memory for the planned rows.
    fn reserve(&mut self, neighbors: Neighbors) {
        let mut index = 0;
        while index < self.running.len() {
            let may_get_memory = self.running.len() > 1 || neighbors.may_free_memory;
            let mut reserved = self.reserve_job(index);
            if reserved.is_err() && self.dismiss_scout() {
                reserved = self.reserve_job(index);
            }
            let active = &mut self.running[index].0;
            match reserved {
                Ok(()) => index += 1,
                Err(_) if active.has_drafts() => active.plan(active.pending()),
                Err(cause) if cause.kind() == ErrorKind::Memory && may_get_memory => self.put_youngest_back(),
                Err(cause) => self.end(index, Err(cause)),
            }
        }
    }

    fn reserve_job(&mut self, index: usize) -> Result<()> {
        let (active, trail) = &mut self.running[index];
        let slots = self.runner.slots();
        self.cache.reserve(slots, trail, active.computed + active.rows.len())?;
        // Drafts may be wrong, and a background step may be given up.
        if active.has_drafts() || active.job.background {
            self.cache.back_up(slots, trail)?;
        }
        Ok(())
    }

    fn put_youngest_back(&mut self) {
        let mut youngest = self.take_off(self.running.len() - 1);
        youngest.lacks_memory = true;
        self.waiting.push_front(youngest);
        self.starve();
    }

    /// Leaves a running job's K/V to the cache, from which it can go on exactly.
    fn take_off(&mut self, index: usize) -> Active {
        let (mut active, trail) = self.running.remove(index);
        self.pause_scout(&mut active);
        let hold = self.cache.close(self.runner.slots(), trail, active.computed_keys());
        self.release_hold(hold);
        active
    }
}
