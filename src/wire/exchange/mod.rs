//! What every dialect is made of: a request's JSON becomes an [`Ask`], and a [`Writer`] answers it.

mod ask;
mod blocks;
mod body;
pub mod logprobs;
mod model;
mod writer;

pub use ask::{Ask, Ending, Input};
pub use blocks::{Block, BlockKind, Blocks, Change};
pub use body::{model_in, parse};
pub use model::{Card, Model};
pub use writer::{Event, Fault, Part, Writer, new_id, now};

use crate::Settings;
use std::sync::Arc;

/// What a dialect is given beside a request.
pub struct Venue {
    pub model: Arc<dyn Model>,
    pub defaults: Settings,
    /// The most replies that the server has room for.
    pub most_replies: usize,
}

pub struct Exchange {
    pub ask: Ask,
    pub writer: Box<dyn Writer>,
}
