//! The engine's side of drafts: whose steps get them, and how the scout yields to everything else.

use super::active::Active;
use super::core::{Core, Neighbors};
use super::draft::{Tally, grow_together};
use super::job::FinishReason;
use std::time::Instant;

impl Core {
    /// Adds drafts to the planned rows.
    pub(super) fn draft(&mut self, neighbors: Neighbors) {
        let started = Instant::now();
        let generating = || self.running.iter().map(|(active, _)| active).filter(|active| active.is_generating());
        let rows = generating().map(|active| active.rows.len()).sum();
        let mut tally = Tally::new(&self.pace, generating().count(), rows);
        // The scout takes time of its own, which must be weighed, and which would hold up any prompt.
        let may_ask = self.pace.is_known() && !self.is_reading_prompt() && !neighbors.reading_prompt;
        let mut proposals = Vec::new();
        for (active, _) in self.running.iter_mut().filter(|(active, _)| active.is_generating()) {
            if let Some(scout) = &mut self.scout {
                active.with_pursuit(|pursuit, text| pursuit.review(scout, text));
            }
            // After a wrong draft, a recurrent model runs the right ones again. They mustn't pile up.
            let is_clear = active.pending() == 1 || self.pace.are_nearly_free(active.pending());
            let Some(mut proposal) = active.propose(&mut tally) else { continue };
            if !is_clear {
                proposal.do_without_scout();
            }
            proposals.push(proposal);
        }
        grow_together(proposals, self.scout.as_mut().filter(|_| may_ask), &mut tally);
        let scout_time = self.scout.as_mut().map(|scout| scout.take_busy_time()).unwrap_or_default();
        self.timings.decode += scout_time;
        self.timings.sampling += started.elapsed().saturating_sub(scout_time);
    }

    /// A background job whose own K/V is whole goes on until the scout has read its text too.
    pub(super) fn prepare_scout(&mut self, abandon: &dyn Fn() -> bool) {
        let Some(index) = self.running.iter().position(|(active, _)| active.is_prepared()) else { return };
        let active = &mut self.running[index].0;
        let mut has_more = false;
        // Private K/V would be dropped as soon as it was made.
        if let Some(scout) = self.scout.as_mut().filter(|_| !active.job.tokens.is_marked()) {
            has_more = active.with_pursuit(|pursuit, text| pursuit.prepare(scout, text, abandon));
            self.timings.prefill += scout.take_busy_time();
        }
        if !has_more {
            self.end(index, Ok(FinishReason::Stop));
        }
    }

    /// Frees all of the scout's K/V, for something that needs the memory more. Says whether there was any.
    pub(super) fn dismiss_scout(&mut self) -> bool {
        let Some(scout) = self.scout.as_mut().filter(|scout| scout.used_bytes() > 0) else { return false };
        for (active, _) in &mut self.running {
            active.with_pursuit(|pursuit, text| pursuit.leave(scout, text));
        }
        scout.clear();
        true
    }

    /// For a job that has stopped running.
    pub(super) fn pause_scout(&mut self, active: &mut Active) {
        if let Some(scout) = &mut self.scout {
            active.with_pursuit(|pursuit, text| pursuit.pause(scout, text));
        }
    }
}
