//! A new session, whose first operation holds the messages that it starts with.

use super::core::Session;
use super::history::FIRST_BRANCH;
use super::log::{Action, Change, Operation, Revision, TurnIds};
use super::names::{IfTaken, Named};
use super::store::{Setup, Store};
use crate::error::Result;
use crate::message::{Message, Role};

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
}
