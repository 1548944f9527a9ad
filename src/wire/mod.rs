//! Other programs' JSON.

pub mod openai;
pub mod response;
