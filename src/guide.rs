//! The contract between the engine and whatever limits a reply's tokens. Each side knows this file and not the other.

use crate::error::{Error, Result};
use crate::step::Token;

/// Follows one reply. It is told only of tokens that are final, so it does the same with drafts as without.
pub trait Guide: Send {
    fn next(&self) -> Next<'_>;

    /// `token` is one that [`next`](Self::next) allowed.
    fn accept(&mut self, token: Token) -> Result<()>;
}

/// What may come next in a reply.
#[derive(Clone, Copy)]
pub enum Next<'a> {
    /// These very tokens, whatever the logits say. There is at least one.
    Forced(&'a [Token]),
    /// Any token whose bit is set, counting from the lowest bit of the first word.
    Among(&'a [u32]),
    Any,
    /// Nothing: the reply is whole.
    End,
}

impl Next<'_> {
    pub fn allows(self, token: Token) -> bool {
        match self {
            Self::Forced(tokens) => tokens[0] == token,
            Self::Among(words) => words.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1),
            Self::Any => true,
            Self::End => false,
        }
    }
}

pub fn dead_end() -> Error {
    error!(Request, "no token that the model can give is allowed here")
        .with_hint("check that the constraint can be met, in characters that the model has")
}
