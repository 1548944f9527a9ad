//! The entries of a session's log, as they are stored. They refer to texts by number and hold none.

use super::setup::Setup;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub action: Action,
    /// The version that this operation makes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The lineages that are gone for good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forgotten: Vec<TextId>,
    /// Single texts that are gone for good. Each version of a turn that has one is forgotten.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub destroyed: Vec<TextId>,
}

impl Operation {
    pub fn new(action: Action, changes: Vec<Change>) -> Self {
        Self { action, revision: None, changes, forgotten: Vec::new(), destroyed: Vec::new() }
    }

    pub fn version(revision: Revision) -> Self {
        Self { revision: Some(revision), ..Self::new(Action::Version, Vec::new()) }
    }
}

/// The number of the operation that made a version of the conversation.
pub type Head = usize;

/// The version without turns, which no operation made.
pub const EMPTY_HEAD: Head = 0;

pub type TextId = i64;

/// What an operation was, by its stored name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// The first operation, which can't be undone.
    Start,
    /// Settings from the command line of a later start. They aren't undone either, and leave redo as it was.
    Reopen,
    Ask,
    Retry,
    Replay,
    Rewind,
    Erase,
    Edit,
    System,
    Set,
    Mark,
    Fork,
    Switch,
    Drop,
    Forget,
    Undo,
    Redo,
    /// A tool's result, with any reply that it led to.
    Result,
    Continue,
    /// It only makes a version, for a later operation of its transaction to name. So it is nothing to undo.
    Version,
    Takes,
    Pick,
    Rename,
    Model,
}

/// A version as a splice of an earlier one, so that it takes little room however long the chat is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    pub base: Head,
    pub system: Option<TextId>,
    /// Counted with forgotten turns, which keep their places.
    pub at: usize,
    pub remove: usize,
    pub insert: Vec<TurnIds>,
}

impl Revision {
    /// A version with the turns of `base`, and no system prompt.
    pub fn same_turns_as(base: Head) -> Self {
        Self { base, system: None, at: 0, remove: 0, insert: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TurnIds {
    /// Shared by all edits and retries of a turn: the number of its first text.
    pub lineage: TextId,
    pub question: Option<TextId>,
    pub reply: Option<TextId>,
}

impl TurnIds {
    pub fn texts(self) -> impl Iterator<Item = TextId> {
        self.question.into_iter().chain(self.reply)
    }
}

/// Without a head, the name is removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Branch {
        name: String,
        head: Option<Head>,
    },
    Mark {
        name: String,
        head: Option<Head>,
    },
    Current(String),
    Settings(serde_json::Value),
    /// The session's own name. That is in its row, and not in its history, so the change says what it was.
    Name {
        from: String,
        to: String,
    },
    /// Its model, which is in its row too.
    Setup {
        from: Setup,
        to: Setup,
    },
}
