//! Ollama's dialect: chats, generations, and what it tells of models.

mod context;
mod message;
pub mod objects;
mod request;
mod response;

pub use request::{answer_to_unloading, chat, generate};
