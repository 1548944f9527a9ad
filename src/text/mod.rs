//! Between text and tokens: the chat template, the tokenizer, and a reply's text as it streams.

mod stream;
mod template;
#[cfg(test)]
mod tests;
mod tokenizer;

pub use stream::{Piece, Stream, Thinking};
pub use template::{Rendering, Template};
pub use tokenizer::Tokenizer;
