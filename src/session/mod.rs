//! Saved chats. Nothing here knows tokens, caches or models.
//!
//! A session is an append-only log of operations, and its history is whatever replaying that log gives. A change is
//! made inside one transaction, against the log as it is then, so two processes on one session lose nothing.

mod answer;
mod apply;
mod archive;
mod births;
mod branches;
mod change_kind;
mod core;
mod create;
mod doom;
mod edits;
mod forget;
mod gone;
mod grouping;
mod history;
mod log;
mod making;
mod names;
mod reversals;
mod setup;
mod sight;
mod store;
mod takes;
mod transcript;
mod tree;

pub use self::core::Session;
pub use answer::Answer;
pub use archive::Archive;
pub use change_kind::ChangeKind;
pub use forget::{Forget, Loss};
pub use history::History;
pub use log::Action;
pub use making::Making;
pub use names::IfTaken;
pub use setup::Setup;
pub use store::{Holders, PrefixRecord, Purge, PurgeId, Store, Summary};
pub use transcript::{Transcript, Turn, Version};
pub use tree::{Node, Tree};
