//! Which jobs run, and which of their rows go into the next step.
//!
//! Sequences that are generating always get their rows. Prompts share what is left, in chunks that
//! are kept short while anyone is waiting for tokens. When memory runs out, the youngest job goes back to wait.

use super::active::Active;
use super::core::Core;
use super::draft::StepCost;
use super::job::Finish;
use crate::cache::{Trail, common_len};
use crate::error::{ErrorKind, Result};

/// A job waits for another's prompt if that saves it at least this many tokens.
const WORTH_WAITING: usize = 16;
/// With more sequences than this in a step, arithmetic is already the bound, and drafts gain nothing.
const MOST_DRAFTING: usize = 2;
/// The share of a step's rows that prompts get beside generating sequences, or in the background.
const SHORT_STEP_DIVISOR: usize = 8;
/// A cap on a row's measured cost, so that one step that the system held up can't turn drafts off for good.
const DEAREST_ROW: f32 = 0.6;

impl Core {
    pub(super) fn admit(&mut self) {
        let mut index = 0;
        while index < self.waiting.len().min(2 * self.limits.sequences) && self.running.len() < self.limits.sequences {
            if self.starved && !self.running.is_empty() {
                return;
            }
            if self.should_wait(index) {
                index += 1;
                continue;
            }
            let mut active = self.waiting.remove(index).expect("the index is in range");
            match self.open(&mut active) {
                Ok(trail) => {
                    let done = active.pending() == 0;
                    self.running.push((active, trail));
                    if done {
                        self.end(self.running.len() - 1, Ok(Finish::Stop));
                    }
                }
                Err(cause) if cause.kind() == ErrorKind::Memory && !self.running.is_empty() => {
                    self.waiting.insert(index, active);
                    self.starved = true;
                }
                // A job that has just ended may be about to give its memory back.
                Err(cause) if cause.kind() == ErrorKind::Memory && !std::mem::replace(&mut active.refused, true) => {
                    return self.waiting.insert(index, active);
                }
                Err(cause) => Self::report(active, Err(cause), None),
            }
        }
    }

    /// Whether a running job is about to compute the beginning of this one's prompt.
    fn should_wait(&mut self, index: usize) -> bool {
        let candidate = &self.waiting[index];
        if candidate.job.background {
            return !self.running.is_empty();
        }
        self.running.iter_mut().any(|(active, _)| {
            if active.generated() > 0 || active.job.terms.root != candidate.job.terms.root {
                return false;
            }
            let common = common_len(&active.keys, candidate.reusable());
            let ahead = common >= active.computed + WORTH_WAITING;
            if ahead && !active.job.edges.contains(&common) {
                active.job.edges.push(common);
            }
            ahead
        })
    }

    fn open(&mut self, active: &mut Active) -> Result<Trail> {
        let slots = self.runner.slots();
        let (mut trail, found) = self.cache.open(slots, active.reusable(), active.job.terms.clone())?;
        if let Err(cause) = self.cache.reserve(slots, &mut trail, active.keys.len()) {
            let hold = self.cache.close(slots, trail, &active.keys[..found.len]);
            self.release_hold(hold);
            return Err(cause);
        }
        (active.computed, active.refused) = (found.len, false);
        // Two prompts have parted here, and a third may.
        if found.paged_len >= found.len + WORTH_WAITING {
            active.job.edges.push(found.paged_len);
        }
        if active.reused.is_none() && !active.job.background {
            let stats = self.cache.stats_mut();
            stats.lookups += 1;
            stats.hits += u64::from(found.len > 0);
            stats.asked_tokens += active.keys.len() as u64;
            stats.cached_tokens += found.len as u64;
            stats.disk_tokens += found.from_disk as u64;
        }
        active.reused.get_or_insert(found);
        active.job.sink.progress(found.len.min(active.prompt_len()), active.job.terms.prompt_len);
        Ok(trail)
    }

    pub(super) fn plan(&mut self) {
        let is_generating = |active: &Active| active.generated() > 0 && active.pending() <= 2 * WORTH_WAITING;
        let generating = self.running.iter().filter(|(active, _)| is_generating(active)).count();
        let short = generating > 0 || self.running.iter().all(|(active, _)| active.job.background);
        let mut left = if short { self.limits.step_rows.div_ceil(SHORT_STEP_DIVISOR) } else { self.limits.step_rows };
        let (single, row) = (self.timings.single_row.as_secs_f32(), self.timings.long_row.as_secs_f32());
        let cost =
            StepCost { row_share: if single > 0.0 && row > 0.0 { (row / single).min(DEAREST_ROW) } else { 0.35 } };
        let drafts = (self.running.len() <= MOST_DRAFTING).then_some(cost);

        // Each prompt first gets an equal share, so that a short one isn't stuck behind a long one.
        let mut prompts = self.running.len() - generating;
        let mut order: Vec<&mut Active> = self.running.iter_mut().map(|(active, _)| active).collect();
        order.sort_by_key(|active| active.pending());
        for active in order {
            if is_generating(active) {
                active.plan(active.pending(), drafts);
                continue;
            }
            let to_snapshot = active
                .next_snapshot()
                .filter(|_| self.cache.is_recurrent())
                .map_or(usize::MAX, |at| at - active.computed);
            active.plan(left.div_ceil(prompts).min(to_snapshot), None);
            (left, prompts) = (left - active.rows.len(), prompts - 1);
        }
    }

    /// Finds memory for the planned rows.
    pub(super) fn reserve(&mut self) {
        let mut index = 0;
        while index < self.running.len() {
            let alone = self.running.len() == 1;
            let (active, trail) = &mut self.running[index];
            let slots = self.runner.slots();
            let mut reserved = self.cache.reserve(slots, trail, active.computed + active.rows.len());
            // Drafts may be wrong, and a background step may be given up.
            if active.rows.len() > active.pending() || active.job.background {
                reserved = reserved.and_then(|()| self.cache.back_up(slots, trail));
            }
            match reserved {
                Ok(()) => index += 1,
                Err(_) if active.rows.len() > active.pending() => active.plan(active.pending(), None),
                Err(cause) if cause.kind() != ErrorKind::Memory || alone => self.end(index, Err(cause)),
                Err(_) => {
                    let (youngest, trail) = self.running.pop().expect("there are several");
                    let hold = self.cache.close(slots, trail, &youngest.keys[..youngest.computed]);
                    self.release_hold(hold);
                    self.waiting.push_front(youngest);
                    self.starved = true;
                }
            }
        }
    }
}
