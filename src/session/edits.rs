//! The changes that can be made to a session, each as one operation. Turns are counted from 1.

use super::Session;
use super::history::{FIRST_BRANCH, History};
use super::log::{Action, Change, Head, Operation, Revision, TextId, TurnIds};
use super::names::{IfTaken, check_name};
use super::store::{Setup, Store, Text, Writer};
use crate::error::{Result, Setting};
use crate::message::{Message, Role};
use std::ops::{Range, RangeInclusive};

pub struct Answer {
    pub text: String,
    pub reasoning: Option<String>,
    pub seed: Option<u64>,
}

impl Session {
    /// Makes a session that starts with `messages`. Without a name, one is made up.
    pub fn create(
        store: &Store,
        name: Option<&str>,
        setup: &Setup,
        settings: serde_json::Value,
        messages: &[Message],
        if_taken: IfTaken,
    ) -> Result<Self> {
        name.map(|name| check_name(name, "chat", true)).transpose()?;
        let name = store.create(name, setup, if_taken, |writer| {
            let mut revision = Revision { base: 0, system: None, at: 0, remove: 0, insert: Vec::new() };
            for (index, Message { role, content, reasoning }) in messages.iter().enumerate() {
                let open = revision.insert.last_mut().filter(|turn| turn.reply.is_none() && *role == Role::Assistant);
                let id =
                    writer.add_text(open.as_ref().map(|turn| turn.lineage), content, reasoning.as_deref(), None)?;
                match (role, open) {
                    (Role::System, _) if index == 0 => revision.system = Some(id),
                    (Role::System, _) => {
                        return Err(error!(
                            Request,
                            "message {} is a system message, which must come first",
                            index + 1
                        )
                        .with_hint("move it"));
                    }
                    (Role::User, _) => revision.insert.push(TurnIds { lineage: id, question: Some(id), reply: None }),
                    (Role::Assistant, Some(turn)) => turn.reply = Some(id),
                    (Role::Assistant, None) => {
                        revision.insert.push(TurnIds { lineage: id, question: None, reply: Some(id) })
                    }
                }
            }
            let changes = vec![Change::Branch { name: FIRST_BRANCH.into(), head: Some(1) }, Change::Settings(settings)];
            writer.append(1, &Operation { revision: Some(revision), ..Operation::new(Action::Start, changes) })
        })?;
        Self::open(store, &name)
    }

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
        let turns = select(self.history(), first..=first + answers.len() - 1)?;
        self.commit(|history, writer| {
            ensure!(
                turns.iter().all(|(_, turn)| !history.forgotten.contains(&turn.lineage)),
                error!(Request, "another process has forgotten that turn")
            );
            let answered = |(&(_, turn), answer): (&(usize, TurnIds), _)| {
                Ok(TurnIds { reply: Some(add_answer(writer, turn.lineage, answer)?), ..turn })
            };
            let insert = turns.iter().zip(answers).map(answered).collect::<Result<_>>()?;
            let end = if action == Action::Retry { history.len_at(head) } else { places(&turns).end };
            let mut operation = revise(history, action, &branch, head, turns[0].0..end, insert);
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
        self.commit(|history, _| Ok(splice(history, Action::Erase, places(&select(history, turns)?), Vec::new())))
    }

    pub fn rewind(&mut self, keep: usize) -> Result<()> {
        self.commit(|history, _| {
            let start = if keep == 0 { 0 } else { places(&select(history, keep..=keep)?).end };
            Ok(splice(history, Action::Rewind, start..history.len_at(history.head()), Vec::new()))
        })
    }

    pub fn rewind_to(&mut self, name: &str) -> Result<()> {
        self.commit(|history, _| {
            Ok(Operation::new(
                Action::Rewind,
                vec![Change::Branch { name: history.branch.clone(), head: Some(history.resolve(name)?) }],
            ))
        })
    }

    pub fn edit(&mut self, number: usize, role: Role, text: &str) -> Result<()> {
        self.commit(|history, writer| {
            let (place, mut turn) = select(history, number..=number)?[0];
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

    pub fn mark(&mut self, name: &str) -> Result<()> {
        self.commit(|history, _| {
            Ok(Operation::new(
                Action::Mark,
                vec![Change::Mark { name: new_name(history, name)?, head: Some(history.head()) }],
            ))
        })
    }

    pub fn fork(&mut self, name: &str) -> Result<()> {
        self.commit(|history, _| {
            let branch = Change::Branch { name: new_name(history, name)?, head: Some(history.head()) };
            Ok(Operation::new(Action::Fork, vec![branch, Change::Current(name.into())]))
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
            let (name, is_mark) = (name.to_owned(), history.marks.contains_key(name));
            Ok(Operation::new(
                Action::Drop,
                vec![if is_mark { Change::Mark { name, head: None } } else { Change::Branch { name, head: None } }],
            ))
        })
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

    /// Destroys every version of these turns, and the typed lines that they came from. Undone turns that nothing can
    /// bring back go too, since no number names them any more.
    pub fn forget(&mut self, turns: RangeInclusive<usize>) -> Result<()> {
        let chosen: Vec<TextId> = select(self.history(), turns)?.iter().map(|(_, turn)| turn.lineage).collect();
        self.commit(|history, writer| {
            let mut lineages = [history.twins(&chosen), history.unreachable(), chosen].concat();
            lineages.sort_unstable();
            lineages.dedup();
            let texts: Vec<(&TextId, &Text)> =
                history.texts.iter().filter(|(_, text)| lineages.binary_search(&text.lineage).is_ok()).collect();
            texts.into_iter().try_for_each(|(&id, text)| writer.destroy_text(id, &text.content))?;
            Ok(Operation { forgotten: lineages, ..Operation::new(Action::Forget, Vec::new()) })
        })?;
        self.store().compact();
        Ok(())
    }
}

impl History {
    fn is_name(&self, name: &str) -> bool {
        self.branches.contains_key(name) || self.marks.contains_key(name)
    }

    /// Refuses a range of turns that is reversed or reaches past the current branch's.
    pub fn check_range(&self, turns: RangeInclusive<usize>) -> Result<()> {
        select(self, turns).map(drop)
    }
}

fn add_answer(writer: &Writer, lineage: TextId, answer: &Answer) -> Result<TextId> {
    writer.add_text(Some(lineage), &answer.text, answer.reasoning.as_deref(), answer.seed)
}

fn select(history: &History, numbers: RangeInclusive<usize>) -> Result<Vec<(usize, TurnIds)>> {
    let (mut turns, (first, last)) = (history.visible(history.head()), numbers.into_inner());
    ensure!(!turns.is_empty(), error!(Request, "there are no turns yet").with_hint("send a message first"));
    ensure!(
        first <= last,
        error!(Request, "the range {first}-{last} is reversed").with_hint(format!("write {last}-{first}"))
    );
    let outside = if first == 0 { first } else { last };
    ensure!(
        first >= 1 && last <= turns.len(),
        error!(Request, "there is no turn {outside}").with_hint(format!("the turns are 1 to {}", turns.len()))
    );
    Ok(turns.drain(first - 1..last).collect())
}

fn places(turns: &[(usize, TurnIds)]) -> Range<usize> {
    turns[0].0..turns[turns.len() - 1].0 + 1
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

fn new_name(history: &History, name: &str) -> Result<String> {
    check_name(name, "branch or mark", false)?;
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
