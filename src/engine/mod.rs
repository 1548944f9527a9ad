//! Token sequences, and the one loop that runs them: schedule, run, sample, commit.
//!
//! An engine reaches its model only through [`Runner`](crate::step::Runner), and keeps nothing between jobs but the
//! cache: every job starts from the longest cached prefix. Engines share a [`Driver`], the thread that they run on.

mod active;
mod core;
mod draft;
mod drafting;
mod driver;
mod job;
mod lease;
mod rota;
pub mod sampler;
mod schedule;
mod shift;
mod stepping;
#[cfg(test)]
mod tests;
mod timings;
mod tokens;

pub use self::core::{Limits, Load};
pub use draft::{MOST_DRAFTS, Reach, Scout};
pub use driver::{Driver, Engine, stopped};
pub use job::{FinishReason, Flow, Generate, Goal, Job, Outcome, Sink, Wishes};
pub use lease::Lease;
pub use sampler::Sampling;
pub use timings::Timings;
pub use tokens::Tokens;
