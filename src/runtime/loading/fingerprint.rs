//! The hashes that stand for a model. Converted weights are kept under the first, and K/V under the second.

use crate::backend::{ARITHMETIC_VERSION, Matrix};
use crate::error::Result;
use crate::files::Hashes;
use crate::model::Checkpoint;

/// Stands for the checkpoint, and for the formats that its matrices run in.
pub fn of_weights(checkpoint: &Checkpoint, matrices: &[Matrix], hashes: &Hashes) -> Result<blake3::Hash> {
    let shapes: Vec<_> = matrices.iter().map(|matrix| (matrix.format, matrix.outputs, matrix.offset)).collect();
    Ok(blake3::keyed_hash(checkpoint.identity(hashes)?.as_bytes(), format!("{shapes:?}").as_bytes()))
}

/// Stands for everything that K/V depends on. `arithmetic` names the back end and how it computes.
pub fn of_model(weights: blake3::Hash, arithmetic: &str) -> blake3::Hash {
    blake3::keyed_hash(weights.as_bytes(), format!("{ARITHMETIC_VERSION} {arithmetic}").as_bytes())
}
