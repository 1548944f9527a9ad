//! Drafts: guesses at a reply's next tokens.
//!
//! A guess only adds a row to a step. Each token is still sampled from its own logits with its own noise, so drafts
//! change the speed and nothing else.

mod drafter;
mod echo;
mod odds;
mod pace;
mod pursuit;
mod rounds;
mod scout;
mod tally;
#[cfg(test)]
mod tests;

pub use drafter::{Drafter, MOST_DRAFTS, Proposal};
pub use pace::Pace;
pub use pursuit::{Draftee, Pursuit};
pub use rounds::grow_together;
pub use scout::{Reach, Scout, Text};
pub use tally::Tally;
