//! The K/V that a chat stands on between its turns.

use crate::engine::{Lease, Tokens};
use crate::runtime::handle::Handle;

#[derive(Default)]
pub struct Footing {
    /// The tokens whose K/V is held, marked if they have been shifted.
    tokens: Tokens,
    _lease: Option<Lease>,
    /// Work in the background, whose handle holds the K/V that it ends with.
    preparing: Option<Handle>,
}

impl Footing {
    /// Replacing a footing lets go of the old one's K/V, and cancels its background work.
    pub fn new(tokens: Tokens, lease: Option<Lease>) -> Self {
        Self { tokens, _lease: lease, preparing: None }
    }

    pub fn tokens(&self) -> &Tokens {
        &self.tokens
    }

    pub fn prepare_with(&mut self, handle: Option<Handle>) {
        self.preparing = handle;
    }

    /// Stops using shifted K/V.
    pub fn make_exact(&mut self) {
        self.tokens.truncate(self.tokens.exact_len());
    }
}
