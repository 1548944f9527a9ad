//! Other programs' JSON.

pub mod openai;
