//! Tool calls: how each family writes them, reading them from a reply, and putting them into a prompt.

mod arguments;
mod format;
mod notation;
mod reader;
mod support;
#[cfg(test)]
mod tests;

pub use arguments::{bare, tagged};
pub use format::{Format, Part, Syntax, has_name_first};
pub use notation::Notation;
pub use reader::{CallPiece, CallPlaces, CallReader};
pub use support::ToolSupport;
