//! Drafts: guesses at a reply's next tokens.

mod echo;

pub use echo::{Drafter, StepCost};
