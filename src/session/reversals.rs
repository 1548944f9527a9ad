//! What an undo or a redo would do. They pass over the changes that forgetting has left no sign of.

use super::change_kind::ChangeKind;
use super::history::{History, Reversal};
use super::log::{Action, Change, Head, Operation, Revision};
use super::setup::Setup;

impl History {
    /// What an undo would take back.
    pub fn next_undo(&self) -> Option<ChangeKind> {
        ChangeKind::of(self.next_reversal(&self.undo)?.action)
    }

    /// What a redo would make again.
    pub fn next_redo(&self) -> Option<ChangeKind> {
        ChangeKind::of(self.next_reversal(&self.redo)?.action)
    }

    /// The model that an undo would go back to, if it would take back a change of model.
    pub(crate) fn setup_after_undo(&self) -> Option<&Setup> {
        new_setup(self.next_changes(&self.undo))
    }

    pub(crate) fn setup_after_redo(&self) -> Option<&Setup> {
        new_setup(self.next_changes(&self.redo))
    }

    /// What an operation would change if it came next, but for the branches that it moves over forgotten turns.
    pub(super) fn changes_by<'a>(&'a self, operation: &'a Operation) -> &'a [Change] {
        match operation.action {
            Action::Undo => self.next_changes(&self.undo),
            Action::Redo => self.next_changes(&self.redo),
            _ => &operation.changes,
        }
    }

    fn next_changes<'a>(&self, stack: &'a [Reversal]) -> &'a [Change] {
        self.next_reversal(stack).map_or(&[], |reversal| &reversal.changes)
    }

    fn next_reversal<'a>(&self, stack: &'a [Reversal]) -> Option<&'a Reversal> {
        stack.iter().rev().find(|reversal| !self.is_void(reversal))
    }

    /// Whether an operation did nothing but make a version, in a way that forgetting has left no sign of.
    pub(super) fn is_void(&self, reversal: &Reversal) -> bool {
        let Some(revision) = self.revision(reversal.number) else { return false };
        let only_moved_its_branch = reversal.changes.len() == 1;
        let made_a_forgotten_turn =
            matches!(&revision.insert[..], [turn] if self.gone.lineages.contains(&turn.lineage));
        only_moved_its_branch && (made_a_forgotten_turn || self.changed_only_destroyed_texts(reversal.number, revision))
    }

    /// Stored undos are replayed by this rule, so it must stay false in logs that destroy no single texts.
    fn changed_only_destroyed_texts(&self, head: Head, revision: &Revision) -> bool {
        if self.gone.texts.is_empty() || self.system_at(head) != self.system_at(revision.base) {
            return false;
        }
        let removed = &self.turns_at(revision.base)[revision.at..][..revision.remove];
        let changed = || removed.iter().chain(&revision.insert);
        let old_system = self.revision(revision.base).and_then(|base| base.system);
        let mut texts = changed().flat_map(|turn| turn.texts()).chain(old_system).chain(revision.system);
        changed().all(|turn| self.is_forgotten(turn)) && texts.any(|id| self.gone.texts.contains(&id))
    }
}

fn new_setup(changes: &[Change]) -> Option<&Setup> {
    match changes {
        [Change::Setup { to, .. }] => Some(to),
        _ => None,
    }
}
