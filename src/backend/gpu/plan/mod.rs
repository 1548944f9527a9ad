//! Turns a pass's operations into a program. Nothing here touches the device.
//!
//! Each file has one family of shaders, with a struct that mirrors the `Args` of each.

mod arena;
mod attention;
mod batches;
mod experts;
mod planner;
mod products;
mod recurrence;
mod rowwise;

pub use arena::Rows;
pub use planner::Planner;
pub use rowwise::Change;
