//! What a process saw of a session when it began a reply or an edit, which others may have changed by the time that it ends.

use super::history::{History, Placed};
use super::log::{Head, TextId, TurnIds};
use super::names::all_free;
use crate::error::Result;

pub struct Sight {
    pub branch: String,
    pub head: Head,
    system: Option<TextId>,
    turns: Vec<TurnIds>,
}

impl Sight {
    pub fn turn_count(&self) -> usize {
        self.turns.len()
    }
}

impl History {
    pub(super) fn sight(&self) -> Sight {
        let head = self.head();
        let turns = self.visible_at(head).into_iter().map(|placed| placed.turn).collect();
        Sight { branch: self.branch.clone(), head, system: self.system_at(head), turns }
    }

    /// A reply may repeat anything that it saw, so it mustn't be saved once some of that is forgotten.
    pub(super) fn check_remembered(&self, seen: &Sight) -> Result<()> {
        ensure!(
            self.system_at(seen.head) == seen.system && !seen.turns.iter().any(|turn| self.is_forgotten(turn)),
            error!(Request, "another process has forgotten text that this reply saw, so the reply wasn't saved")
                .with_hint("ask again")
        );
        Ok(())
    }

    /// Where the current branch has a turn now. An edit of a version that is forgotten would store its text again.
    pub(super) fn find_again(&self, seen: &TurnIds) -> Result<Placed> {
        let found = self.visible_at(self.head()).into_iter().find(|placed| placed.turn.lineage == seen.lineage);
        found.filter(|_| !self.is_forgotten(seen)).ok_or_else(|| {
            error!(Request, "another process has removed that turn, so the edit wasn't saved")
                .with_hint("look at the history again")
        })
    }

    /// Names for branches that nobody asked for.
    pub(super) fn free_takes(&self) -> impl Iterator<Item = String> {
        all_free("take", |name| self.is_name(name))
    }

    pub(super) fn free_take(&self) -> String {
        self.free_takes().next().expect("some number is free")
    }
}
