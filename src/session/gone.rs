//! What of a session is destroyed, or is about to be.

use super::log::{TextId, TurnIds};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Gone {
    /// Turns in all their versions.
    pub lineages: BTreeSet<TextId>,
    /// Single texts: system prompts, and the parts of some versions of turns.
    pub texts: BTreeSet<TextId>,
}

impl Gone {
    /// It only ever grows.
    pub fn count(&self) -> usize {
        self.lineages.len() + self.texts.len()
    }

    pub fn has_text(&self, id: TextId, lineage: TextId) -> bool {
        self.texts.contains(&id) || self.lineages.contains(&lineage)
    }

    pub fn has_turn(&self, turn: &TurnIds) -> bool {
        turn.texts().any(|id| self.has_text(id, turn.lineage))
    }
}
