//! A page or a state outside the top tier.

use super::epoch::Epoch;
use super::label::Label;
use crate::step::Bytes;

#[derive(Clone)]
pub struct Record {
    pub label: Label,
    pub bytes: Bytes,
    /// The epoch in which it may be written to disk, if any.
    pub storable_in: Option<Epoch>,
}
