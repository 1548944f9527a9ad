//! OpenAI's dialect: chat and text completions, and the lines of its batch files.

mod batch_line;
#[cfg(feature = "serve")]
pub mod completion;
mod message;
#[cfg(feature = "serve")]
pub mod objects;
#[cfg(feature = "serve")]
mod response;
pub(super) mod tool;

pub use batch_line::BatchLine;
pub use message::messages;
#[cfg(feature = "cli")]
pub use tool::tools;
pub use tool::{GUIDANCE_FIELDS, read_guidance, schema};
