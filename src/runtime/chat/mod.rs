//! A conversation that can be undone, edited and branched. The messages are the truth, and K/V only saves time.

mod answering;
mod blame;
mod changes;
mod continuing;
mod erasing;
mod footing;
mod forgetting;
mod miss;
mod moving;
mod opening;
mod outlook;
mod results;
mod scoring;
mod spelling;
mod state;
mod takes;
mod turns;
mod window;

pub use blame::Blame;
pub use miss::{LastTurn, Miss};
pub use scoring::{Candidate, ScoredToken};
pub use state::Chat;
pub use window::{Fill, TurnSize};
