//! OpenAI's dialect: chat and text completions, and the lines of its batch files.

pub mod completion;
mod fields;
mod message;
pub mod objects;
pub mod response;

pub use fields::settings;
pub use message::messages;
