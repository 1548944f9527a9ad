//! A chat's tree of turns on a full screen. It changes nothing itself, and only says what the user has asked for.

mod drawing;
mod keys;
mod preview;
mod screen;
mod state;

pub use screen::browse;
pub use state::{Choice, Deed, Place};
