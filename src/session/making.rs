//! What is kept of how a reply was made, so that it can be continued, or made again.

use super::log::Head;
use serde::{Deserialize, Serialize};

/// It is of the model's last message in a turn.
#[derive(Clone, Debug)]
pub struct Making {
    /// Its model, settings and tokens, as JSON that only the runtime reads.
    pub origin: String,
    /// The text of those tokens, if the message lacks some of it. Forgetting looks here too.
    pub unshown: Option<String>,
    /// It could confirm a guess at any text that the reply saw, so it is kept only until something is forgotten.
    pub logits_hash: Option<String>,
}

/// Where a reply was made. Later changes may put it after other turns, or under another question.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Birthplace {
    pub head: Head,
    /// Its turn's place in that version.
    pub place: usize,
    /// How many turns came before it, without those that were forgotten already.
    pub turns_before: usize,
}
