//! Puts a model's weights where they run: packed for our kernels, copied from those to a GPU, or on a candle device.

use super::fingerprint;
use super::hardware::Hardware;
use crate::backend::Matrix;
use crate::backend::candle::DeviceWeights;
use crate::backend::cpu::{PackFile, PackedWeights};
use crate::backend::gpu::check::{self, Trial};
use crate::backend::gpu::{self, GpuWeights};
use crate::cache::Ledger;
use crate::error::{Result, Setting};
use crate::files::Hashes;
use crate::model::{Checkpoint, Loaded};
use crate::runtime::choices::Dtype;
use crate::runtime::home::Home;
use crate::runtime::host::Host;
use crate::runtime::memory::{self, Reservation};
use crate::runtime::options::Options;
use crate::step::{Kind, PAGE_TOKENS};
use bytesize::ByteSize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Beside the weights, a GPU must have room for the K/V of this many tokens, or of a context that is set, and for
/// this many recurrent states.
const LEAST_TOKENS: usize = 2048;
const LEAST_STATES: u64 = 4;
/// And for activations, at one byte for this many of the weights.
const ACTIVATIONS_DIVISOR: u64 = 32;

pub struct Placement {
    pub hardware: Hardware,
    pub(super) weights: Placed,
    pub fingerprint: blake3::Hash,
    /// Where K/V is counted, on a device that has memory of its own.
    pub device_memory: Option<Arc<Ledger>>,
    _in_ram: Option<Arc<Reservation>>,
}

pub(super) enum Placed {
    Cpu(Arc<PackedWeights>),
    Gpu(Arc<GpuWeights>),
    Candle(Arc<DeviceWeights>),
}

/// A place that has room for the weights.
pub(super) struct Site {
    hardware: Hardware,
    /// Where packed weights are kept between starts.
    pack_path: Option<PathBuf>,
    in_ram: Option<Arc<Reservation>>,
    /// Whether all of them fit in memory at once.
    is_roomy: bool,
}

impl Placement {
    /// Whether K/V has a tier above RAM.
    pub fn is_on_device(&self) -> bool {
        !matches!(self.hardware, Hardware::Cpu)
    }

    /// Fails once a GPU has.
    pub fn check_health(&self) -> Result<()> {
        match &self.hardware {
            Hardware::Gpu(device) => device.check(),
            Hardware::Cpu | Hardware::Candle(_) => Ok(()),
        }
    }
}

impl Site {
    pub fn reserve(
        checkpoint: &Checkpoint,
        loaded: &Loaded,
        hardware: Hardware,
        options: &Options,
        host: &Host,
    ) -> Result<Self> {
        let is_candle = matches!(hardware, Hardware::Candle(_));
        let format = if checkpoint.gguf.is_some() { "gguf".into() } else { options.quant.to_string() };
        let packing_home = options.home.as_ref().filter(|_| !is_candle);
        let pack_path = packing_home.map(|home| home.packed_weights(&checkpoint.path, &format));
        let bytes_of = if is_candle { DeviceWeights::bytes_of } else { Matrix::bytes };
        let weight_bytes = loaded.matrices.iter().map(bytes_of).sum();
        if let Hardware::Gpu(device) = &hardware {
            check_room_on_gpu(device, loaded, weight_bytes, options)?;
        }
        if let Some(free_bytes) = hardware.free_bytes() {
            memory::check_room(weight_bytes, free_bytes)?;
            return Ok(Self { hardware, pack_path, in_ram: None, is_roomy: weight_bytes < host.free_bytes() });
        }

        // Only the CPU runs from the file itself.
        let mapped_file = pack_path.as_deref().filter(|_| matches!(hardware, Hardware::Cpu));
        let whole = host.reserve(weight_bytes, mapped_file);
        let is_roomy = whole.is_ok();
        let in_ram = whole.or_else(|cause| {
            let Some(file) = mapped_file else { return Err(cause) };
            reserve_part(loaded, weight_bytes, file, options, host).ok_or(cause)
        })?;
        Ok(Self { hardware, pack_path, in_ram: Some(in_ram), is_roomy })
    }

    pub fn place(self, checkpoint: &Checkpoint, loaded: &Loaded, options: &Options, host: &Host) -> Result<Placement> {
        let Self { hardware, pack_path, in_ram, is_roomy } = self;
        let hashes = options.home.as_ref().map_or(Hashes { folder: None }, Home::hashes);
        let identity = fingerprint::of_weights(checkpoint, &loaded.matrices, &hashes)?;
        let file = pack_path.map(|path| PackFile { path, identity, hashes, is_needed: !is_roomy });
        let Loaded { matrices, layout, .. } = loaded;
        let weights = match &hardware {
            Hardware::Cpu => Placed::Cpu(pack(matrices, file, options, host)?.into()),
            Hardware::Gpu(device) => {
                let trials = Trial::for_model(matrices, layout, loaded.weights.has_experts());
                let abilities = check::sound_abilities(device, &trials, &options.gpu_records())?;
                let packed = pack(matrices, file, options, host)?;
                Placed::Gpu(GpuWeights::upload(device.clone(), abilities, &packed, layout, &options.observer)?.into())
            }
            Hardware::Candle(target) => {
                let float = options.dtype.map(Dtype::format);
                Placed::Candle(DeviceWeights::load(matrices, layout, target.clone(), float, &options.observer)?.into())
            }
        };
        Ok(Placement {
            fingerprint: fingerprint::of_model(identity, loaded, &weights.arithmetic()),
            device_memory: hardware.free_bytes().map(|free_bytes| host.0.memory.device(weights.location(), free_bytes)),
            hardware,
            weights,
            _in_ram: in_ram,
        })
    }
}

impl Placed {
    /// Names the back end and how it computes.
    fn arithmetic(&self) -> String {
        match self {
            Self::Cpu(_) => "cpu".into(),
            Self::Gpu(weights) => weights.arithmetic(),
            Self::Candle(weights) => weights.arithmetic(),
        }
    }

    /// Tells a device from the machine's others.
    fn location(&self) -> String {
        match self {
            Self::Cpu(_) => "cpu".into(),
            Self::Gpu(weights) => format!("gpu:{}", weights.device.adapter.number),
            Self::Candle(weights) => format!("{:?}", weights.target.device.location()),
        }
    }
}

fn check_room_on_gpu(device: &gpu::Device, loaded: &Loaded, weight_bytes: u64, options: &Options) -> Result<()> {
    let sizes = loaded.layout.sizes();
    let pages = options.context.unwrap_or(LEAST_TOKENS).min(loaded.weights.spec.context).div_ceil(PAGE_TOKENS) as u64;
    let kv_bytes = pages * sizes.bytes(Kind::Page) + LEAST_STATES * sizes.bytes(Kind::State);
    let needed_bytes = weight_bytes + weight_bytes / ACTIVATIONS_DIVISOR + memory::room_for_kv(kv_bytes);
    let [needed, free] = [needed_bytes, device.free_bytes()].map(ByteSize);
    ensure!(
        needed <= free,
        error!(
            Memory,
            "the model needs {needed} with room to work, but the GPU {} has only {free} free", device.adapter.name
        )
        .with_hint(phrase![
            "choose a smaller model or ",
            Setting::Context,
            ", ",
            Setting::Quant,
            " q4_0, or ",
            Setting::Device,
            " cpu"
        ])
        .about(Setting::Model)
    );
    Ok(())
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
