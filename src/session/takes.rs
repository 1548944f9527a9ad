//! The other replies to the last turn, each of which is on a branch.

use super::answer::Answer;
use super::core::Session;
use super::edits::{replace_turns, select_one, splice};
use super::history::Placed;
use super::log::{Action, Change, Operation, TurnIds};
use super::making::Birthplace;
use crate::error::Result;

impl Session {
    /// Puts each answer to the last turn that the caller saw on a new branch, as one change.
    pub fn add_takes(&mut self, answers: &[Answer]) -> Result<()> {
        let seen = self.history().sight();
        let Placed { place, turn } = select_one(self.history(), seen.turn_count())?;
        self.commit_all(|history, writer| {
            history.check_remembered(&seen)?;
            let mut operations = Vec::new();
            let mut branches = Vec::new();
            for (answer, name) in answers.iter().zip(history.free_takes()) {
                let head = history.next_number() + operations.len();
                let birthplace = Birthplace { head, place, turns_before: seen.turn_count() - 1 };
                let reply = writer.add_text(answer.as_text(Some(turn.lineage), Some(birthplace)))?;
                let take = TurnIds { reply: Some(reply), ..turn };
                operations.push(Operation::version(splice(history, seen.head, place..place + 1, vec![take])));
                branches.push(Change::Branch { name, head: Some(head) });
            }
            operations.push(Operation::new(Action::Takes, branches));
            Ok(operations)
        })
    }

    /// Makes a take, counted from 1, the last turn. The one that it replaces gets a branch, unless it has another.
    pub fn pick(&mut self, number: usize) -> Result<()> {
        self.commit_all(|history, _| {
            let tree = history.tree();
            let current = &tree.nodes[tree.current];
            let Placed { place, .. } = select_one(history, current.number)?;
            let takes = tree.takes(tree.current);
            let Some(&take) = number.checked_sub(1).and_then(|index| takes.get(index)) else {
                let hint = match takes.len() {
                    0 | 1 => "make some more first".into(),
                    count => format!("the takes are 1 to {count}"),
                };
                return Err(error!(Request, "there is no take {number}").with_hint(hint));
            };
            if take == tree.current {
                return Ok(Vec::new());
            }
            let picked = tree.nodes[take].ids.expect("a take is a turn");
            let mut operation = replace_turns(history, Action::Pick, place..place + 1, vec![picked]);
            let has_another_name = current.branches.len() + current.marks.len() > 1 || !current.children.is_empty();
            if takes.contains(&tree.current) && !has_another_name {
                operation.changes.push(Change::Branch { name: history.free_take(), head: Some(history.head()) });
            }
            Ok(vec![operation])
        })
    }
}
