//! The changes that can be made to a session, each as one operation. Turns are counted from 1.

use super::Session;
use super::history::{History, Placed};
use super::log::{Action, Change, Head, Operation, Revision, TextId, TurnIds};
use super::store::Writer;
use crate::error::Result;
use crate::message::Role;
use std::ops::{Range, RangeInclusive};

pub struct Answer {
    pub text: String,
    pub reasoning: Option<String>,
    pub seed: Option<u64>,
}

impl Session {
    /// Adds a turn at the end of the branch that it was asked on, wherever another process has moved that end.
    pub fn ask(&mut self, question: &str, answer: &Answer) -> Result<()> {
        let branch = self.history().branch.clone();
        self.commit(|history, writer| {
            let head = history.branches.get(&branch).copied().unwrap_or(history.head());
            let id = writer.add_text(None, question, None, None)?;
            let turn = TurnIds { lineage: id, question: Some(id), reply: Some(add_answer(writer, id, answer)?) };
            Ok(revise(history, Action::Ask, &branch, head, history.len_at(head)..history.len_at(head), vec![turn]))
        })
    }

    /// Gives turns from `first` on new replies, as of the history that the caller saw. A retry drops the turns after
    /// them. What is displaced by that, or by a change from another process, stays on a branch, whose name is returned.
    pub fn answer_again(&mut self, action: Action, first: usize, answers: &[Answer]) -> Result<Option<String>> {
        let (branch, head, mut kept_on) = (self.history().branch.clone(), self.history().head(), None);
        let turns = self.history().select(first..=first + answers.len() - 1)?;
        self.commit(|history, writer| {
            ensure!(
                turns.iter().all(|placed| !history.is_forgotten(&placed.turn)),
                error!(Request, "another process has forgotten that turn")
            );
            let answered = |(&Placed { turn, .. }, answer): (&Placed, _)| {
                Ok(TurnIds { reply: Some(add_answer(writer, turn.lineage, answer)?), ..turn })
            };
            let insert = turns.iter().zip(answers).map(answered).collect::<Result<_>>()?;
            let end = if action == Action::Retry { history.len_at(head) } else { places(&turns).end };
            let mut operation = revise(history, action, &branch, head, turns[0].place..end, insert);
            if let Some(&displaced) =
                history.branches.get(&branch).filter(|&&now| action == Action::Retry || now != head)
            {
                let name = (1..)
                    .map(|number| format!("take-{number}"))
                    .find(|name| !history.is_name(name))
                    .expect("some number is free");
                operation.changes.push(Change::Branch { name: kept_on.insert(name).clone(), head: Some(displaced) });
            }
            Ok(operation)
        })?;
        Ok(kept_on)
    }

    pub fn erase(&mut self, turns: RangeInclusive<usize>) -> Result<()> {
        self.commit(|history, _| Ok(splice(history, Action::Erase, places(&history.select(turns)?), Vec::new())))
    }

    pub fn rewind(&mut self, keep: usize) -> Result<()> {
        self.commit(|history, _| {
            let start = if keep == 0 { 0 } else { places(&history.select(keep..=keep)?).end };
            Ok(splice(history, Action::Rewind, start..history.len_at(history.head()), Vec::new()))
        })
    }

    pub fn edit(&mut self, number: usize, role: Role, text: &str) -> Result<()> {
        self.commit(|history, writer| {
            let Placed { place, mut turn } = history.select(number..=number)?[0];
            let id = Some(writer.add_text(Some(turn.lineage), text, None, None)?);
            *(if role == Role::User { &mut turn.question } else { &mut turn.reply }) = id;
            Ok(splice(history, Action::Edit, place..place + 1, vec![turn]))
        })
    }

    pub fn set_system(&mut self, text: Option<&str>) -> Result<()> {
        self.commit(|history, writer| {
            let system = text.map(|text| writer.add_text(None, text, None, None)).transpose()?;
            let mut operation = splice(history, Action::System, 0..0, Vec::new());
            operation.revision.iter_mut().for_each(|revision| revision.system = system);
            Ok(operation)
        })
    }

    pub fn set_settings(&mut self, action: Action, settings: serde_json::Value) -> Result<()> {
        self.commit(|_, _| Ok(Operation::new(action, vec![Change::Settings(settings)])))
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

fn add_answer(writer: &Writer, lineage: TextId, answer: &Answer) -> Result<TextId> {
    writer.add_text(Some(lineage), &answer.text, answer.reasoning.as_deref(), answer.seed)
}

fn places(turns: &[Placed]) -> Range<usize> {
    turns[0].place..turns[turns.len() - 1].place + 1
}

fn splice(history: &History, action: Action, places: Range<usize>, insert: Vec<TurnIds>) -> Operation {
    revise(history, action, &history.branch, history.head(), places, insert)
}

fn revise(
    history: &History,
    action: Action,
    branch: &str,
    base: Head,
    places: Range<usize>,
    insert: Vec<TurnIds>,
) -> Operation {
    let revision = Revision { base, system: history.system_at(base), at: places.start, remove: places.len(), insert };
    let moved = Change::Branch { name: branch.into(), head: Some(history.operations() + 1) };
    Operation { revision: Some(revision), ..Operation::new(action, vec![moved]) }
}
