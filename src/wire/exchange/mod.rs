//! What every dialect is made of: a request's JSON becomes an [`Ask`], and a [`Writer`] answers it.

mod ask;
mod blocks;
mod body;
mod ending;
pub mod logprobs;
mod model;
mod writer;

pub use ask::{Ask, Input};
pub use blocks::{Block, BlockKind, Blocks, Change};
pub use body::{model_in, parse};
pub use ending::Ending;
pub use model::{Card, Model, Venue};
pub use writer::{Event, Fault, Part, Writer, new_id, now};

pub struct Exchange {
    pub ask: Ask,
    pub writer: Box<dyn Writer>,
}
