//! The changes to a session's turns and settings, and their undoing, each as one operation. Turns count from 1.

use super::answer::Answer;
use super::core::Session;
use super::history::{History, Placed};
use super::log::{Action, Change, Head, Operation, Revision, TurnIds};
use super::making::Birthplace;
use super::names::Named;
use super::setup::Setup;
use super::store::{NewText, Writer};
use crate::error::Result;
use crate::message::{Message, Role};
use std::ops::{Range, RangeInclusive};

impl Session {
    /// Adds a turn to the history that the caller saw. If another process has moved the branch since, the turn goes on
    /// a new branch, whose name is returned.
    pub fn ask(&mut self, question: &str, attached_bytes: usize, answer: &Answer) -> Result<Option<String>> {
        let seen = self.history().sight();
        let mut put_on = None;
        self.commit(|history, writer| {
            history.check_remembered(&seen)?;
            let lineage = writer.add_text(NewText { attached_bytes, ..NewText::plain(question) })?;
            let end = history.len_at(seen.head);
            let birthplace = Birthplace { head: history.next_number(), place: end, turns_before: seen.turn_count() };
            let reply = writer.add_text(answer.as_text(Some(lineage), Some(birthplace)))?;
            let turn = TurnIds { lineage, question: Some(lineage), reply: Some(reply) };
            let revision = splice(history, seen.head, end..end, vec![turn]);
            if history.branches.get(&seen.branch) != Some(&seen.head) {
                put_on = Some(history.free_take());
            }
            Ok(revise(history, Action::Ask, put_on.as_ref().unwrap_or(&seen.branch), revision))
        })?;
        Ok(put_on)
    }

    /// Gives turns from `first` on new replies, as of the history that the caller saw. A retry drops the turns after
    /// them. What a retry or a replay displaces, or another process did, stays on a branch, whose name is returned.
    pub fn answer_again(&mut self, action: Action, first: usize, answers: &[Answer]) -> Result<Option<String>> {
        let is_retry = action == Action::Retry;
        let keeps_the_old = is_retry || action == Action::Replay;
        let seen = self.history().sight();
        let turns = self.history().select(first..=first + answers.len() - 1)?;
        let mut kept_on = None;
        self.commit(|history, writer| {
            history.check_remembered(&seen)?;
            let mut replaced = places(&turns);
            if is_retry {
                replaced.end = history.len_at(seen.head);
            }
            let birthplace = Birthplace { head: history.next_number(), place: replaced.start, turns_before: first - 1 };
            let revision = splice(history, seen.head, replaced, add_answers(writer, &turns, answers, birthplace)?);
            let mut operation = revise(history, action, &seen.branch, revision);
            if let Some(&displaced) = history.branches.get(&seen.branch)
                && (keeps_the_old || displaced != seen.head)
            {
                let name = history.free_take();
                operation.changes.push(Change::Branch { name: name.clone(), head: Some(displaced) });
                kept_on = Some(name);
            }
            Ok(operation)
        })?;
        Ok(kept_on)
    }

    pub fn erase(&mut self, turns: RangeInclusive<usize>) -> Result<()> {
        self.commit(|history, _| {
            let erased = places(&history.select(turns)?);
            Ok(replace_turns(history, Action::Erase, erased, Vec::new()))
        })
    }

    pub fn rewind(&mut self, keep: usize) -> Result<()> {
        self.commit(|history, _| {
            let start = if keep == 0 { 0 } else { select_one(history, keep)?.place + 1 };
            let end = history.len_at(history.head());
            Ok(replace_turns(history, Action::Rewind, start..end, Vec::new()))
        })
    }

    /// The number means the turn that the caller saw there, which may have been long ago if an editor was open.
    pub fn edit(&mut self, number: usize, role: Role, text: &str) -> Result<()> {
        let seen = select_one(self.history(), number).ok();
        self.commit(|history, writer| {
            let Placed { place, mut turn } = match seen {
                Some(seen) => history.find_again(&seen.turn)?,
                None => select_one(history, number)?,
            };
            let lineage = Some(turn.lineage);
            if role == Role::User {
                let attached = history.read_turn(turn).attached();
                let whole = format!("{attached}{text}");
                let question = NewText { lineage, attached_bytes: attached.len(), ..NewText::plain(&whole) };
                turn.question = Some(writer.add_text(question)?);
            } else {
                let messages = [history.read_turn(turn).settled_tool_use(), &[Message::new(role, text)]].concat();
                turn.reply = Some(writer.add_text(Answer::new(messages, None).as_text(lineage, None))?);
            }
            Ok(replace_turns(history, Action::Edit, place..place + 1, vec![turn]))
        })
    }

    pub fn set_system(&mut self, text: Option<&str>) -> Result<()> {
        self.commit(|history, writer| {
            let system = match text {
                Some(text) => Some(writer.add_text(NewText::plain(text))?),
                None => None,
            };
            let revision = Revision { system, ..Revision::same_turns_as(history.head()) };
            Ok(revise(history, Action::System, &history.branch, revision))
        })
    }

    pub fn set_settings(&mut self, action: Action, settings: serde_json::Value) -> Result<()> {
        self.commit(|_, _| Ok(Operation::new(action, vec![Change::Settings(settings)])))
    }

    pub fn rename(&mut self, name: &str) -> Result<()> {
        Named::Chat.check(name)?;
        let change = Change::Name { from: self.summary().name.clone(), to: name.into() };
        self.commit(|_, _| Ok(Operation::new(Action::Rename, vec![change])))
    }

    pub fn change_setup(&mut self, from: Setup, to: Setup) -> Result<()> {
        self.commit(|_, _| Ok(Operation::new(Action::Model, vec![Change::Setup { from, to }])))
    }

    pub fn undo(&mut self) -> Result<()> {
        self.commit(|history, _| {
            ensure!(history.next_undo().is_some(), error!(Request, "there is nothing to undo"));
            Ok(Operation::new(Action::Undo, Vec::new()))
        })
    }

    pub fn redo(&mut self) -> Result<()> {
        self.commit(|history, _| {
            ensure!(history.next_redo().is_some(), error!(Request, "there is nothing to redo"));
            Ok(Operation::new(Action::Redo, Vec::new()))
        })
    }
}

/// Stores an answer for each turn, and returns the turns with them as their replies. `birthplace` is the first's.
fn add_answers(
    writer: &Writer,
    turns: &[Placed],
    answers: &[Answer],
    mut birthplace: Birthplace,
) -> Result<Vec<TurnIds>> {
    let mut answered = Vec::new();
    for (placed, answer) in turns.iter().zip(answers) {
        let reply = writer.add_text(answer.as_text(Some(placed.turn.lineage), Some(birthplace)))?;
        answered.push(TurnIds { reply: Some(reply), ..placed.turn });
        birthplace.place += 1;
        birthplace.turns_before += 1;
    }
    Ok(answered)
}

pub(super) fn select_one(history: &History, number: usize) -> Result<Placed> {
    Ok(history.select(number..=number)?[0])
}

/// The places from the first of these turns to the last, with any forgotten ones between them.
fn places(turns: &[Placed]) -> Range<usize> {
    turns[0].place..turns[turns.len() - 1].place + 1
}

/// The operation that puts `insert` in these places of the current branch.
pub(super) fn replace_turns(
    history: &History,
    action: Action,
    places: Range<usize>,
    insert: Vec<TurnIds>,
) -> Operation {
    let revision = splice(history, history.head(), places, insert);
    revise(history, action, &history.branch, revision)
}

/// The version `base`, with `insert` in these places.
pub(super) fn splice(history: &History, base: Head, places: Range<usize>, insert: Vec<TurnIds>) -> Revision {
    Revision { base, system: history.system_at(base), at: places.start, remove: places.len(), insert }
}

/// The operation that makes a version, and moves `branch` to it.
fn revise(history: &History, action: Action, branch: &str, revision: Revision) -> Operation {
    let moved = Change::Branch { name: branch.into(), head: Some(history.next_number()) };
    Operation { revision: Some(revision), ..Operation::new(action, vec![moved]) }
}
