//! A model, as a session remembers it.

/// What a session was last run with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    pub model: String,
    pub quant: String,
    pub kv_type: String,
    pub context: Option<u32>,
}
