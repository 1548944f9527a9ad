//! Requests that report through a callback.

mod assembly;
pub mod prompt;
pub mod request;

use super::*;
