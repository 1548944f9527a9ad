//! The changes that make, move and remove the names of versions, each as one operation.

use super::core::Session;
use super::edits::splice;
use super::history::History;
use super::log::{Action, Change, Operation};
use super::names::{Named, first_free};
use crate::error::{Result, Setting};

impl Session {
    pub fn mark(&mut self, name: &str) -> Result<()> {
        self.commit(|history, _| {
            let mark = Change::Mark { name: new_name(history, name)?, head: Some(history.head()) };
            Ok(Operation::new(Action::Mark, vec![mark]))
        })
    }

    pub fn fork(&mut self, name: &str) -> Result<()> {
        self.commit(|history, _| {
            let branch = Change::Branch { name: new_name(history, name)?, head: Some(history.head()) };
            Ok(Operation::new(Action::Fork, vec![branch, Change::Current(name.into())]))
        })
    }

    /// The same with the first turns of any branch or mark. Its name is made up.
    pub fn fork_from(&mut self, version: &str, turns: usize) -> Result<()> {
        self.commit(|history, _| {
            let head = history.resolve(version)?;
            let visible = history.visible_at(head);
            ensure!(turns <= visible.len(), error!(Request, "`{version}` has no turn {turns}"));
            let end = history.len_at(head);
            let start = visible.get(turns).map_or(end, |placed| placed.place);
            let name = first_free("fork", |name| history.is_name(name));
            let branch = Change::Branch { name: name.clone(), head: Some(history.next_number()) };
            let fork = Operation::new(Action::Fork, vec![branch, Change::Current(name)]);
            Ok(Operation { revision: Some(splice(history, head, start..end, Vec::new())), ..fork })
        })
    }

    pub fn switch(&mut self, name: &str) -> Result<()> {
        self.commit(|history, _| {
            history.resolve(name)?;
            ensure!(
                history.branches.contains_key(name),
                error!(Request, "`{name}` is a mark")
                    .with_hint(phrase![Setting::Rewind, format!(" {name} goes back to it")])
            );
            Ok(Operation::new(Action::Switch, vec![Change::Current(name.into())]))
        })
    }

    /// Removes a branch or a mark.
    pub fn drop_name(&mut self, name: &str) -> Result<()> {
        self.commit(|history, _| {
            history.resolve(name)?;
            ensure!(
                name != history.branch,
                error!(Request, "`{name}` is the current branch")
                    .with_hint(phrase![Setting::Switch, " to another first"])
            );
            let removal = if history.marks.contains_key(name) {
                Change::Mark { name: name.into(), head: None }
            } else {
                Change::Branch { name: name.into(), head: None }
            };
            Ok(Operation::new(Action::Drop, vec![removal]))
        })
    }

    pub fn rewind_to(&mut self, name: &str) -> Result<()> {
        self.commit(|history, _| {
            let head = history.resolve(name)?;
            let moved = Change::Branch { name: history.branch.clone(), head: Some(head) };
            Ok(Operation::new(Action::Rewind, vec![moved]))
        })
    }
}

fn new_name(history: &History, name: &str) -> Result<String> {
    Named::Version.check(name)?;
    ensure!(
        name.parse::<u64>().is_err(),
        error!(Request, "a number would be taken for a turn").with_hint("put a letter in the name")
    );
    ensure!(
        !history.is_name(name),
        error!(Request, "`{name}` exists already").with_hint(phrase![
            "choose another name, or ",
            Setting::DropName,
            format!(" {name} first")
        ])
    );
    Ok(name.into())
}
