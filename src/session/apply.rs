//! How the operations of a log, one after another, make a history.

use super::history::{History, Step};
use super::log::{Action, Change, Head, Operation, TextId};
use super::store::Text;
use std::collections::BTreeMap;

impl History {
    /// Replays more of the log. An error says what in it makes no sense.
    pub(super) fn extend(
        &mut self,
        texts: Vec<(TextId, Text)>,
        operations: Vec<Operation>,
    ) -> Result<(), &'static str> {
        self.last_text = texts.last().map_or(self.last_text, |&(id, _)| id);
        self.texts.extend(texts);
        let (first, forgotten) = (self.operations + 1, self.forgotten.len());
        operations.into_iter().try_for_each(|operation| self.apply(operation))?;
        if self.forgotten.len() > forgotten {
            self.texts.retain(|_, text| !self.forgotten.contains(&text.lineage));
        }
        for (revision, _) in (first..=self.operations).filter_map(|number| self.revisions.get(&number)) {
            let turns = revision.insert.iter().filter(|turn| !self.forgotten.contains(&turn.lineage));
            if !turns
                .flat_map(|turn| [turn.question, turn.reply])
                .chain([revision.system])
                .flatten()
                .all(|id| self.texts.contains_key(&id))
            {
                return Err("a message is missing");
            }
        }
        let head = *self.branches.get(&self.branch).ok_or("the current branch is missing")?;
        self.current = (head, self.turns_at(head));
        Ok(())
    }

    fn apply(&mut self, operation: Operation) -> Result<(), &'static str> {
        self.operations += 1;
        if let Some(revision) = operation.revision {
            let kept = self
                .len_at(revision.base)
                .checked_sub(revision.remove)
                .filter(|&kept| revision.at <= kept && revision.base < self.operations);
            let len = kept.ok_or("a change is out of range")? + revision.insert.len();
            self.revisions.insert(self.operations, (revision, len));
        }
        self.forgotten.extend(operation.forgotten);
        let step = self.invert(Step { number: self.operations, action: operation.action, changes: operation.changes });
        match operation.action {
            Action::Start | Action::Reopen | Action::Forget => {}
            Action::Undo | Action::Redo => loop {
                let undoing = operation.action == Action::Undo;
                let step =
                    (if undoing { self.undo.pop() } else { self.redo.pop() }).ok_or("an undo has nothing to act on")?;
                let (void, step) = (self.is_void(&step), self.invert(step));
                if undoing {
                    self.redo.push(step)
                } else {
                    self.undo.push(step)
                }
                if !void {
                    break;
                }
            },
            _ => {
                self.undo.push(step);
                self.redo.clear();
            }
        }
        Ok(())
    }

    /// Makes a step's changes, and returns the step that reverses them.
    fn invert(&mut self, step: Step) -> Step {
        let swap = |names: &mut BTreeMap<String, Head>, name: &String, head| match head {
            Some(head) => names.insert(name.clone(), head),
            None => names.remove(name),
        };
        let make = |change| match change {
            Change::Branch { name, head } => Change::Branch { head: swap(&mut self.branches, &name, head), name },
            Change::Mark { name, head } => Change::Mark { head: swap(&mut self.marks, &name, head), name },
            Change::Current(name) => Change::Current(std::mem::replace(&mut self.branch, name)),
            Change::Settings(settings) => Change::Settings(std::mem::replace(&mut self.settings, settings)),
        };
        let mut changes: Vec<Change> = step.changes.into_iter().map(make).collect();
        changes.reverse();
        Step { changes, ..step }
    }
}
