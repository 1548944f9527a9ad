//! A new session, whose first operation holds the messages that it starts with.

use super::answer::Answer;
use super::core::Session;
use super::history::FIRST_BRANCH;
use super::log::{Action, Change, EMPTY_HEAD, Head, Operation, Revision, TurnIds};
use super::names::{IfTaken, Named};
use super::setup::Setup;
use super::store::{NewText, Store, Writer};
use crate::error::Result;
use crate::message::{Message, Role};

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
    let mut revision = Revision::same_turns_as(EMPTY_HEAD);
    let goes_on_in_the_turn =
        |earlier: &Message, next: &Message| earlier.is_tool_use() && matches!(next.role, Role::Assistant | Role::Tool);
    let mut index = 0;
    for group in messages.chunk_by(goes_on_in_the_turn) {
        let message = &group[0];
        let text = NewText { reasoning: message.reasoning.as_deref(), ..NewText::plain(&message.content) };
        match message.role {
            Role::System => {
                ensure!(
                    index == 0,
                    error!(Request, "message {} is a system message, which must come first", index + 1)
                        .with_hint("move it")
                );
                revision.system = Some(writer.add_text(text)?);
            }
            Role::User => {
                let id = writer.add_text(text)?;
                revision.insert.push(TurnIds { lineage: id, question: Some(id), reply: None });
            }
            Role::Assistant | Role::Tool => {
                add_reply(writer, &mut revision.insert, Answer::new(group.into(), None).as_text(None, None))?;
            }
        }
        index += group.len();
    }
    Ok(revision)
}

/// A reply completes the last turn if that has none, and is otherwise a turn without a question.
fn add_reply(writer: &Writer, turns: &mut Vec<TurnIds>, text: NewText) -> Result<()> {
    match turns.last_mut() {
        Some(turn) if turn.reply.is_none() => {
            let id = writer.add_text(NewText { lineage: Some(turn.lineage), ..text })?;
            turn.reply = Some(id);
        }
        _ => {
            let id = writer.add_text(text)?;
            turns.push(TurnIds { lineage: id, question: None, reply: Some(id) });
        }
    }
    Ok(())
}
