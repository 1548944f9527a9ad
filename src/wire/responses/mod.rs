//! OpenAI's other dialect: the Responses API.

mod input;
mod items;
mod request;
mod response;
mod store;
mod tools;

pub use request::{count, field_for, read};
pub use store::Store;
