//! How the operations of a log, one after another, make a history.

use super::history::{CountedRevision, Current, History, Reversal};
use super::log::{Action, Change, Head, Operation, Revision, TextId};
use super::store::Text;
use std::collections::BTreeMap;
use std::mem;

/// What in a log makes no sense.
type Fault = &'static str;

const NOTHING_TO_REVERSE: Fault = "an undo has nothing to act on";

impl History {
    /// Replays more of the log.
    pub(super) fn extend(&mut self, texts: Vec<(TextId, Text)>, operations: Vec<Operation>) -> Result<(), Fault> {
        if operations.iter().any(|operation| !operation.forgotten.is_empty() || !operation.destroyed.is_empty()) {
            for making in self.texts.values_mut().filter_map(|text| text.making.as_mut()) {
                making.logits_hash = None;
            }
        }
        if let Some(&(id, _)) = texts.last() {
            self.last_text = id;
        }
        self.texts.extend(texts);

        let first_new = self.next_number();
        let forgotten_before = self.gone.count();
        for operation in operations {
            self.apply(operation)?;
        }
        if self.gone.count() > forgotten_before {
            self.texts.retain(|&id, text| !self.gone.has_text(id, text.lineage));
        }
        // Only now is it known which texts a later operation has destroyed.
        let mut new_revisions = (first_new..=self.operations).filter_map(|number| self.revision(number));
        ensure!(new_revisions.all(|revision| self.has_texts_of(revision)), "a message is missing");

        let head = *self.branches.get(&self.branch).ok_or("the current branch is missing")?;
        self.current = Current { head, turns: self.turns_at(head) };
        Ok(())
    }

    fn has_texts_of(&self, revision: &Revision) -> bool {
        let turns = revision.insert.iter().filter(|turn| !self.is_forgotten(turn));
        let system = revision.system.filter(|id| !self.gone.texts.contains(id));
        let mut ids = turns.flat_map(|turn| turn.texts()).chain(system);
        ids.all(|id| self.texts.contains_key(&id))
    }

    fn apply(&mut self, operation: Operation) -> Result<(), Fault> {
        let Operation { action, revision, changes, forgotten, destroyed } = operation;
        self.operations += 1;
        let number = self.operations;
        if let Some(revision) = revision {
            self.add_revision(number, revision)?;
        }
        self.gone.lineages.extend(forgotten);
        self.gone.texts.extend(destroyed);
        let changes = self.make_changes(changes);
        match action {
            Action::Start | Action::Reopen | Action::Forget | Action::Version => {}
            Action::Undo => self.apply_undo()?,
            Action::Redo => self.apply_redo()?,
            _ => {
                self.undo.push(Reversal { number, action, changes });
                self.redo.clear();
            }
        }
        Ok(())
    }

    fn add_revision(&mut self, head: Head, revision: Revision) -> Result<(), Fault> {
        let out_of_range = "a change is out of range";
        let kept = self.len_at(revision.base).checked_sub(revision.remove).ok_or(out_of_range)?;
        ensure!(revision.at <= kept && revision.base < head, out_of_range);
        let turn_count = kept + revision.insert.len();
        self.revisions.insert(head, CountedRevision { revision, turn_count });
        Ok(())
    }

    /// Takes back the last operation that isn't void, and the void ones after it.
    fn apply_undo(&mut self) -> Result<(), Fault> {
        loop {
            let undo = self.undo.pop().ok_or(NOTHING_TO_REVERSE)?;
            let is_void = self.is_void(&undo);
            let changes = self.make_changes(undo.changes);
            self.redo.push(Reversal { changes, ..undo });
            if !is_void {
                return Ok(());
            }
        }
    }

    /// Makes the next operation that isn't void again, and the void ones before it.
    fn apply_redo(&mut self) -> Result<(), Fault> {
        loop {
            let redo = self.redo.pop().ok_or(NOTHING_TO_REVERSE)?;
            let is_void = self.is_void(&redo);
            let changes = self.make_changes(redo.changes);
            self.undo.push(Reversal { changes, ..redo });
            if !is_void {
                return Ok(());
            }
        }
    }

    /// Returns the changes that take these back.
    fn make_changes(&mut self, changes: Vec<Change>) -> Vec<Change> {
        let mut opposites = Vec::with_capacity(changes.len());
        for change in changes {
            opposites.push(self.make_change(change));
        }
        opposites.reverse();
        opposites
    }

    /// Returns the change that takes this one back.
    fn make_change(&mut self, change: Change) -> Change {
        match change {
            Change::Branch { name, head } => Change::Branch { head: move_name(&mut self.branches, &name, head), name },
            Change::Mark { name, head } => Change::Mark { head: move_name(&mut self.marks, &name, head), name },
            Change::Current(name) => Change::Current(mem::replace(&mut self.branch, name)),
            Change::Settings(settings) => Change::Settings(mem::replace(&mut self.settings, settings)),
            Change::Name { from, to } => Change::Name { from: to, to: from },
            Change::Setup { from, to } => Change::Setup { from: to, to: from },
        }
    }
}

/// Puts a name on a head, or removes it. Returns where it was.
fn move_name(names: &mut BTreeMap<String, Head>, name: &str, head: Option<Head>) -> Option<Head> {
    match head {
        Some(head) => names.insert(name.into(), head),
        None => names.remove(name),
    }
}
