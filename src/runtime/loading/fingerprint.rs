//! The hashes that stand for a model. Converted weights are kept under the first, and K/V under the second.
//!
//! Both cover what was made of the files as well as the files, so that a release which reads them otherwise can't take
//! an earlier one's results for its own.

use crate::backend::{ARITHMETIC_VERSION, Layout, Matrix};
use crate::error::Result;
use crate::files::Hashes;
use crate::model::{Checkpoint, Loaded};
use crate::step::PAGE_TOKENS;

/// Stands for the checkpoint, for which of its rows each matrix has, and for the formats that they run in.
pub fn of_weights(checkpoint: &Checkpoint, matrices: &[Matrix], hashes: &Hashes) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new_keyed(checkpoint.identity(hashes)?.as_bytes());
    for matrix in matrices {
        hasher.update(format!("{matrix:?}").as_bytes());
    }
    Ok(hasher.finalize())
}

/// Stands for everything that a page's bytes depend on. `arithmetic` names the back end and how it computes.
pub fn of_model(weights: blake3::Hash, loaded: &Loaded, arithmetic: &str) -> blake3::Hash {
    let Layout { vectors, ropes, page_layers, deltas } = &loaded.layout;
    let mut hasher = blake3::Hasher::new_keyed(weights.as_bytes());
    // A float is printed with all the digits that tell it from any other.
    let decoder = &loaded.weights;
    hasher.update(format!("{ARITHMETIC_VERSION} {arithmetic} {decoder:?}").as_bytes());
    hasher.update(format!("{PAGE_TOKENS} {ropes:?} {page_layers:?} {deltas:?} {:?}", loaded.layout.sizes()).as_bytes());
    for values in vectors {
        add_list(&mut hasher, bytemuck::cast_slice(values));
    }
    hasher.finalize()
}

fn add_list(hasher: &mut blake3::Hasher, bytes: &[u8]) {
    hasher.update(&(bytes.len() as u64).to_le_bytes());
    hasher.update(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::KvFormat;

    #[test]
    fn the_same_files_read_otherwise_have_another_fingerprint() {
        let checkpoint = Checkpoint::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/models/llama").as_ref());
        let checkpoint = checkpoint.unwrap();
        let readings: [fn(&mut Loaded); 6] = [
            |_| {},
            |loaded| loaded.weights.spec.context += 1,
            |loaded| loaded.layout.ropes[0].frequencies[1] *= 2.0,
            |loaded| loaded.layout.vectors[0][0] += 1.0,
            |loaded| loaded.layout.page_layers.reverse(),
            |loaded| loaded.matrices[1].order.first += 1,
        ];
        let fingerprint = |misread: fn(&mut Loaded)| {
            let mut loaded = Loaded::read(&checkpoint, None, KvFormat::F16, 4096).unwrap();
            misread(&mut loaded);
            of_model(of_weights(&checkpoint, &loaded.matrices, &Hashes { folder: None }).unwrap(), &loaded, "cpu")
        };
        let distinct: std::collections::HashSet<_> = readings.into_iter().chain(readings).map(fingerprint).collect();
        assert_eq!(distinct.len(), readings.len());
    }
}
