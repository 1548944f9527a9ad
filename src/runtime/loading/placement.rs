//! Puts a model's weights where they run: packed for our kernels, or on a candle device.

use super::fingerprint;
use crate::backend::Matrix;
use crate::backend::candle::{DeviceWeights, Target};
use crate::backend::cpu::{PackFile, PackedWeights};
use crate::cache::Ledger;
use crate::error::Result;
use crate::files::Hashes;
use crate::model::{Checkpoint, Loaded};
use crate::runtime::choices::Dtype;
use crate::runtime::home::Home;
use crate::runtime::host::Host;
use crate::runtime::memory::{self, Reservation};
use crate::runtime::options::Options;
use bytesize::ByteSize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Placement {
    pub(super) weights: Placed,
    pub fingerprint: blake3::Hash,
    /// Where K/V is counted, on a device that has memory of its own.
    pub device_memory: Option<Arc<Ledger>>,
    _in_ram: Option<Arc<Reservation>>,
}

pub(super) enum Placed {
    Cpu(Arc<PackedWeights>),
    Candle(Arc<DeviceWeights>),
}

/// A place that has room for the weights.
pub(super) struct Site {
    target: Option<Target>,
    /// Where packed weights are kept between starts.
    pack_path: Option<PathBuf>,
    in_ram: Option<Arc<Reservation>>,
    /// Whether all of them fit in memory at once.
    is_roomy: bool,
}

impl Placement {
    /// The candle device, unless the model runs on our own kernels.
    pub fn target(&self) -> Option<&Target> {
        match &self.weights {
            Placed::Cpu(_) => None,
            Placed::Candle(weights) => Some(&weights.target),
        }
    }
}

impl Site {
    pub fn reserve(
        checkpoint: &Checkpoint,
        loaded: &Loaded,
        target: Option<Target>,
        options: &Options,
        host: &Host,
    ) -> Result<Self> {
        let format = if checkpoint.gguf.is_some() { "gguf".into() } else { options.quant.to_string() };
        let packing_home = options.home.as_ref().filter(|_| target.is_none());
        let pack_path = packing_home.map(|home| home.packed_weights(&checkpoint.path, &format));
        let bytes_of = if target.is_some() { DeviceWeights::bytes_of } else { Matrix::bytes };
        let weight_bytes = loaded.matrices.iter().map(bytes_of).sum();
        if let Some(free_bytes) = target.as_ref().and_then(Target::free_bytes) {
            memory::check_room(weight_bytes, free_bytes)?;
            return Ok(Self { target, pack_path, in_ram: None, is_roomy: true });
        }
        let whole = host.reserve(weight_bytes, pack_path.as_deref());
        let is_roomy = whole.is_ok();
        let in_ram = whole.or_else(|cause| {
            let Some(file) = pack_path.as_deref() else { return Err(cause) };
            reserve_part(loaded, weight_bytes, file, options, host).ok_or(cause)
        })?;
        Ok(Self { target, pack_path, in_ram: Some(in_ram), is_roomy })
    }

    pub fn place(self, checkpoint: &Checkpoint, loaded: &Loaded, options: &Options, host: &Host) -> Result<Placement> {
        let hashes = options.home.as_ref().map_or(Hashes { folder: None }, Home::hashes);
        let identity = fingerprint::of_weights(checkpoint, &loaded.matrices, &hashes)?;
        let Some(target) = self.target else {
            let file = self.pack_path.map(|path| PackFile { path, identity, hashes, is_needed: !self.is_roomy });
            return Ok(Placement {
                weights: Placed::Cpu(pack(&loaded.matrices, file, options, host)?.into()),
                fingerprint: fingerprint::of_model(identity, loaded, "cpu"),
                device_memory: None,
                _in_ram: self.in_ram,
            });
        };
        let float = options.dtype.map(Dtype::format);
        let weights = DeviceWeights::load(&loaded.matrices, &loaded.layout, target, float, &options.observer)?;
        let location = format!("{:?}", weights.target.device.location());
        Ok(Placement {
            fingerprint: fingerprint::of_model(identity, loaded, &weights.arithmetic()),
            device_memory: weights.target.free_bytes().map(|free_bytes| host.0.memory.device(location, free_bytes)),
            weights: Placed::Candle(weights.into()),
            _in_ram: self.in_ram,
        })
    }
}

/// Makes room for a model that is larger than memory, if what one token reads of it fits.
fn reserve_part(
    loaded: &Loaded,
    weight_bytes: u64,
    file: &Path,
    options: &Options,
    host: &Host,
) -> Option<Arc<Reservation>> {
    let unread_bytes: u64 = loaded.weights.unread().map(|matrix| loaded.matrices[matrix.0].bytes()).sum();
    let free_bytes = host.free_bytes();
    let part_bytes = memory::part_in_memory(weight_bytes - unread_bytes, free_bytes).min(weight_bytes);
    let reservation = host.reserve(part_bytes, Some(file)).ok()?;
    options.observer.warn(format_args!(
        "the weights take {} and there is {} of memory, so some will be read from disk as they are needed, which is slow",
        ByteSize(weight_bytes),
        ByteSize(free_bytes)
    ));
    Some(reservation)
}

fn pack(matrices: &[Matrix], file: Option<PackFile>, options: &Options, host: &Host) -> Result<PackedWeights> {
    if let Some(home) = &options.home {
        home.remove_abandoned_packs();
    }
    let pool = host.0.pool.with_threads(options.thread_count());
    PackedWeights::load(matrices, file.as_ref(), &pool, &options.observer)
}
