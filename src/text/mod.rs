//! Between text and tokens: the chat template, the tokenizer, and a reply's text as it streams.

mod stream;
mod template;
#[cfg(test)]
mod tests;
mod thinking;
mod tokenizer;

pub use stream::{Piece, Stream};
pub use template::{Rendering, Template};
pub use thinking::{Start, Thinking};
pub use tokenizer::Tokenizer;
