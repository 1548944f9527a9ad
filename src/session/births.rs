//! What a reply saw when it was made, which later changes may have taken out of view.

use super::history::History;
use super::log::{Head, TurnIds};
use super::transcript::Transcript;
use super::tree::Node;

/// The start of a version, up to and including the turn that a reply was made in.
pub(super) struct Birth {
    pub head: Head,
    pub turns: Vec<TurnIds>,
}

impl History {
    /// The chat as it was when a node's reply had just been made. There is none once any of that is forgotten.
    pub(crate) fn as_answered(&self, node: &Node) -> Option<Transcript<'_>> {
        let Birth { head, turns } = self.birth(node)?;
        let turns = turns.into_iter().map(|turn| self.read_turn(turn)).collect();
        Some(Transcript { system: self.system_text(head), turns })
    }

    pub(super) fn birth(&self, node: &Node) -> Option<Birth> {
        let birthplace = self.texts[&node.ids?.reply?].birthplace?;
        let head = birthplace.head;
        let mut turns = self.turns_at(head);
        turns.truncate(birthplace.place + 1);
        turns.retain(|turn| !self.is_forgotten(turn));
        let is_whole =
            turns.len() == birthplace.turns_before + 1 && self.system_at(head) == self.revision(head)?.system;
        is_whole.then_some(Birth { head, turns })
    }
}
