//! Every kind of rollback, compared logit by logit with independent cold runs.
//!
//! It works on runtimes of its own and in a scratch folder, so the caller's files and chats stay as they are.

mod chats;
mod fuzz;
mod judge;
mod plan;
mod reference;
mod replies;
mod script;
mod stage;
mod stages;
#[cfg(test)]
mod tests;

pub use chats::check_chat;
pub use plan::{Plan, Subject};
pub use stage::{Progress, Stage, Verdict};
