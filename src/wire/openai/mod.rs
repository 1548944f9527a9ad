//! OpenAI's JSON.

mod fields;
pub mod response;

pub use fields::*;
