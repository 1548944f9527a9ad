//! Other programs' JSON, to and from retake's messages, requests and replies. It knows neither HTTP nor models.
//!
//! The functions here write and read the files of `retake sessions export` and `import`.

#[cfg(feature = "serve")]
pub(crate) mod anthropic;
mod chat_file;
pub(crate) mod choices;
mod constraints;
#[cfg(feature = "serve")]
pub(crate) mod dialect;
#[cfg(feature = "serve")]
pub(crate) mod exchange;
mod fields;
mod import;
#[cfg(feature = "serve")]
pub(crate) mod ollama;
pub(crate) mod openai;
mod refusals;
#[cfg(feature = "serve")]
pub(crate) mod responses;
pub(crate) mod settings;
pub(crate) mod sharegpt;
mod thinking;
#[cfg(feature = "serve")]
pub(crate) mod tokens;

pub use chat_file::{export_archive, export_json, export_markdown, import_json};
pub use import::{Imported, import_chats};
