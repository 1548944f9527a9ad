//! Anthropic's dialect: the Messages API.

mod message;
pub mod objects;
mod request;
mod response;
mod thinking;

pub use request::read;
