//! OpenAI's JSON.

mod fields;
mod message;
pub mod response;

pub use fields::{field, settings};
pub use message::messages;
