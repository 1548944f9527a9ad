//! Holding a reply to its constraint and its calls to their tools, through llguidance.
//!
//! One grammar covers the whole reply: any reasoning, and then the answer or the calls.

mod arguments;
mod checks;
mod follower;
mod frame;
mod input;
mod lark;
mod openers;
mod outline;
mod quoting;
mod recent;
mod sources;
mod strings;
#[cfg(test)]
mod tests;
mod vocabulary;

pub use checks::{check_constraint, check_tools};
pub use follower::Follower;
pub use outline::Outline;
pub use vocabulary::Vocabulary;
