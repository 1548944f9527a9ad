//! Chats and verifications, drawn as text.

mod blame;
mod diff;
mod history;
mod hits;
mod score;
mod stages;
mod takes;
mod tokens;
mod tree;
mod usage;
mod words;

pub use blame::{blame, blame_record};
pub use diff::{diff, differences};
pub use history::{history, history_record};
pub use hits::{hit_record, hits};
pub use score::score;
pub use stages::stages;
pub use takes::{takes, takes_record};
pub use tokens::{tokens, tokens_record};
pub use tree::{Row, rows, tree};
pub use usage::{choices_line, context, reply_line, stats};
pub use words::after_question;
