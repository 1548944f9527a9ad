//! A new session, whose first operation holds the messages that it starts with.

use super::answer::Answer;
use super::core::Session;
use super::grouping::{Grouped, group};
use super::history::FIRST_BRANCH;
use super::log::{Action, Change, EMPTY_HEAD, Head, Operation, Revision, TurnIds};
use super::names::{IfTaken, Named};
use super::setup::Setup;
use super::store::{NewText, Store, Writer};
use crate::error::Result;
use crate::message::Message;

/// The number of the first operation, and so of the version that it makes.
const FIRST_HEAD: Head = 1;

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
        if let Some(name) = name {
            Named::Chat.check(name)?;
        }
        let mut messages = messages.to_vec();
        Message::pair_results(&mut messages)?;
        let name = store.create(name, setup, if_taken, |writer| {
            let revision = add_messages(writer, &messages)?;
            let branch = Change::Branch { name: FIRST_BRANCH.into(), head: Some(FIRST_HEAD) };
            let start = Operation::new(Action::Start, vec![branch, Change::Settings(settings)]);
            writer.append(FIRST_HEAD, &Operation { revision: Some(revision), ..start })
        })?;
        Self::open(store, &name)
    }
}

/// Stores the messages' texts, and returns the version that they make.
fn add_messages(writer: &Writer, messages: &[Message]) -> Result<Revision> {
    let Grouped { system, turns } = group(messages)?;
    let add = |message: &Message| {
        writer.add_text(NewText { reasoning: message.reasoning.as_deref(), ..NewText::plain(&message.content) })
    };
    let mut revision = Revision { system: system.map(add).transpose()?, ..Revision::same_turns_as(EMPTY_HEAD) };
    for turn in turns {
        let question = turn.question.map(add).transpose()?;
        let answer = (!turn.answer.is_empty()).then(|| Answer::new(turn.answer.into(), None));
        let reply = answer.map(|answer| writer.add_text(answer.as_text(question, None))).transpose()?;
        let lineage = question.or(reply).expect("a turn has a message");
        revision.insert.push(TurnIds { lineage, question, reply });
    }
    Ok(revision)
}
