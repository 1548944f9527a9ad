//! JSON Schemas: what of one can be enforced, and what sorts of value it allows.

mod enforcing;
pub mod formats;
mod keywords;
mod variants;

pub use enforcing::{enforceable, looks_like_one, moved_to};
pub use variants::{Kind, Variant, kinds_of_parameter, not_in_this_format, variants};
