//! Anthropic's dialect: the Messages API.

mod message;
pub mod objects;
mod request;
mod response;

pub use request::read;
