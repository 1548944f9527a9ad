//! Drafts: guesses at a reply's next tokens.
//!
//! A guess only adds a row to a step. Each token is still sampled from its own logits with its own noise, so drafts
//! change the speed and nothing else.

mod echo;
mod pace;
mod tally;

pub use echo::Echo;
pub use pace::{LONG_STEP_ROWS, Pace};
pub use tally::Tally;
