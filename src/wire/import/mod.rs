//! Files of chats, ours and other programs', told apart by their shape.

mod chatgpt;
mod files;
mod imported;
mod plain;
mod texts;
mod threads;
mod web_ui;

pub use files::import_chats;
pub use imported::Imported;
