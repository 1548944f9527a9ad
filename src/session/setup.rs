//! A model, as a session remembers it.

use serde::{Deserialize, Serialize};

/// What a session was last run with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    #[serde(rename = "name")]
    pub model: String,
    pub quant: String,
    pub kv_type: String,
    pub context: Option<u32>,
}
