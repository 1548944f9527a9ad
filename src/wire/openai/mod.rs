//! OpenAI's dialect: chat and text completions, and the lines of its batch files.

mod batch_line;
pub mod completion;
mod fields;
mod message;
pub mod objects;
pub mod response;

pub use batch_line::BatchLine;
pub use fields::settings;
pub use message::messages;
