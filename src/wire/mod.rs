//! Other programs' JSON, to and from retake's messages, requests and replies. It knows neither HTTP nor models.
//!
//! The functions here write and read the files of `retake sessions export` and `import`.

mod chat_file;
pub(crate) mod choices;
mod constraints;
mod fields;
pub(crate) mod openai;
mod refusals;
pub(crate) mod settings;
pub(crate) mod sharegpt;
mod thinking;

pub use chat_file::{export_json, export_markdown, import_json};
