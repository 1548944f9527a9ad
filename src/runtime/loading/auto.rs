//! Whether [`Device::Auto`](crate::Device::Auto) takes a GPU. Only the best adapter is considered.

use crate::backend::Matrix;
use crate::backend::gpu::check::{self, Race, Trial};
use crate::backend::gpu::{self, Adapter, AdapterKind};
use crate::error::{Error, Result};
use crate::model::Loaded;
use crate::platform;
use crate::runtime::options::Options;
use std::sync::Arc;

/// A smaller model's step takes the CPU less time than it takes to hand one to a GPU.
pub const LEAST_WEIGHT_BYTES: u64 = 64 << 20;

pub enum Verdict {
    /// The options ask for certain kernels of the CPU.
    KernelsForced,
    NoGpu,
    OnlySoftware,
    /// It can't be opened, or failed its self-check.
    Unsound(Error),
    Raced(Arc<gpu::Device>, Race),
}

/// The GPU to try this model on. Whether the model fits is for its placement to find.
pub fn gpu_for(loaded: &Loaded, options: &Options) -> Option<Arc<gpu::Device>> {
    #[cfg(test)]
    if options.gpu.is_some() {
        return options.gpu.clone();
    }
    decide(loaded.matrices.iter().map(Matrix::bytes).sum(), options, || verdict(options))
}

pub fn verdict(options: &Options) -> Verdict {
    verdict_on(options, || platform::may_have_gpu().then(Adapter::list)?.into_iter().next())
}

/// The verdict is asked for only if it matters, since it loads the drivers.
pub(super) fn decide(
    weight_bytes: u64,
    options: &Options,
    verdict: impl FnOnce() -> Verdict,
) -> Option<Arc<gpu::Device>> {
    if weight_bytes < LEAST_WEIGHT_BYTES {
        return None;
    }
    match verdict() {
        Verdict::Raced(device, race) => race.is_won().then_some(device),
        Verdict::Unsound(cause) => {
            do_without(&cause, options);
            None
        }
        Verdict::KernelsForced | Verdict::NoGpu | Verdict::OnlySoftware => None,
    }
}

pub(super) fn verdict_on(options: &Options, best: impl FnOnce() -> Option<Adapter>) -> Verdict {
    if options.kernels.is_some() {
        return Verdict::KernelsForced;
    }
    match best() {
        None => Verdict::NoGpu,
        Some(adapter) if adapter.kind == AdapterKind::Software => Verdict::OnlySoftware,
        Some(adapter) => race(&adapter, options).unwrap_or_else(Verdict::Unsound),
    }
}

pub fn do_without(cause: &Error, options: &Options) {
    options.observer.warn(format_args!("running on the CPU, since {}", cause.message()));
}

fn race(adapter: &Adapter, options: &Options) -> Result<Verdict> {
    let device = gpu::Device::shared(adapter)?;
    let records = options.gpu_records();
    let abilities = check::sound_abilities(&device, &Trial::USUAL, &records)?;
    let race = check::race(&device, abilities, &records)?;
    Ok(Verdict::Raced(device, race))
}
