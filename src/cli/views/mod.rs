//! A chat, drawn as text: its turns, its branches, their differences, its context and its cache.

mod diff;
mod history;
mod tree;
mod usage;

pub use diff::diff;
pub use history::{history, history_record};
pub use tree::tree;
pub use usage::{context, reply_line, stats};
