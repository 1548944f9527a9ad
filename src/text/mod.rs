//! Between text and tokens: the chat template, the tokenizer, grammars, and a reply's parts as they stream.

mod budget;
mod calls;
mod escaping;
mod grammar;
mod needles;
mod schema;
mod stream;
mod template;
#[cfg(test)]
mod tests;
mod thinking;
mod tokenizer;

pub use budget::Budget;
pub use calls::{CallPiece, CallReader, Notation, ToolSupport};
pub use grammar::{Follower, Outline, Vocabulary, check_constraint, check_tools};
pub use stream::{Piece, Stream};
pub use template::{Rendering, Roles, Template};
pub use thinking::{Start, Thinking};
pub use tokenizer::Tokenizer;
