//! Which device and which kernels the options ask for.

use crate::backend::InstructionSet;
use crate::backend::candle::Target;
use crate::backend::gpu::{self, Adapter};
use crate::error::{Error, Result, Setting};
use crate::runtime::choices::{Device, KvType};
use crate::runtime::options::Options;
use std::sync::Arc;

/// Whether [`Device::Auto`] looks for a candle device, and not for a GPU to run our shaders on.
pub const PREFERS_CANDLE: bool = cfg!(any(feature = "cuda", feature = "metal"));

/// What a model runs on.
#[derive(Clone)]
pub enum Hardware {
    Cpu,
    Gpu(Arc<gpu::Device>),
    Candle(Target),
}

impl Hardware {
    /// The free memory of a device that has its own.
    pub fn free_bytes(&self) -> Option<u64> {
        match self {
            Self::Cpu => None,
            Self::Gpu(device) => device.adapter.has_own_memory().then(|| device.free_bytes()),
            Self::Candle(target) => target.free_bytes(),
        }
    }

    /// Such as `cpu (avx2, 8 threads)`.
    pub fn name(&self, options: &Options) -> String {
        match self {
            Self::Cpu => processor_name(options),
            Self::Gpu(_) | Self::Candle(_) => self.identity(),
        }
    }

    /// Tells it from devices that give other replies. All CPUs give the same.
    pub fn identity(&self) -> String {
        match self {
            Self::Cpu => "cpu".into(),
            Self::Gpu(device) => format!("gpu ({})", device.adapter.name),
            Self::Candle(target) => target.name.clone(),
        }
    }
}

/// It is none if the choice depends on the model. What this machine can't do is refused before any download.
pub fn choose(options: &Options) -> Result<Option<Hardware>> {
    let hardware = match options.device {
        Device::Auto if PREFERS_CANDLE => Some(candle_gpu().map_or(Hardware::Cpu, Hardware::Candle)),
        Device::Auto => None,
        Device::Cpu => Some(Hardware::Cpu),
        Device::Gpu(number) => Some(Hardware::Gpu(open_gpu(number, options)?)),
        Device::Cuda(number) => Some(Hardware::Candle(Target::cuda(number)?)),
        Device::Metal => Some(Hardware::Candle(Target::metal()?)),
        Device::CandleCpu => Some(Hardware::Candle(Target::cpu())),
    };
    let is_candle = matches!(hardware, Some(Hardware::Candle(_)));
    ensure!(
        is_candle || options.dtype.is_none(),
        Error::invalid(Setting::Dtype, "is for cuda, metal and candle-cpu").with_hint("leave it out")
    );
    ensure!(
        !is_candle || options.kv_type == KvType::F16,
        Error::invalid(Setting::KvType, "q8_0 runs only on our own kernels and shaders").with_hint(phrase![
            "set it to f16, or ",
            Setting::Device,
            " to cpu or gpu"
        ])
    );
    let used = instruction_set(options)?.name();
    let best = InstructionSet::available()[0].name();
    if options.kernels.is_none() && matches!(hardware, None | Some(Hardware::Cpu)) && used != best {
        options.observer.warn(format!("the `{best}` kernels failed their self-check, so the slower `{used}` are used"));
    }
    Ok(hardware)
}

fn candle_gpu() -> Option<Target> {
    Target::cuda(0).or_else(|_| Target::metal()).ok()
}

#[cfg_attr(not(test), allow(unused_variables))]
fn open_gpu(number: usize, options: &Options) -> Result<Arc<gpu::Device>> {
    #[cfg(test)]
    if let Some(device) = &options.gpu {
        return Ok(device.clone());
    }
    if let Some(device) = gpu::Device::if_open(number) {
        return Ok(device);
    }
    let adapters = Adapter::list();
    if let Some(adapter) = adapters.get(number) {
        return gpu::Device::shared(adapter);
    }
    let error = if adapters.is_empty() {
        let hint = phrase!["install the GPU's Vulkan driver, or use ", Setting::Device, " cpu"];
        error!(Device, "no GPU was found").with_hint(hint)
    } else {
        let names: Vec<_> =
            adapters.iter().map(|adapter| format!("gpu:{} for {}", adapter.number, adapter.name)).collect();
        error!(Device, "there is no gpu:{number}").with_hint(format!("give {}", names.join(", or ")))
    };
    Err(error.about(Setting::Device))
}

pub fn instruction_set(options: &Options) -> Result<InstructionSet> {
    let Some(wanted) = &options.kernels else { return Ok(InstructionSet::fastest()) };
    let mut available = InstructionSet::available();
    let error = match available.iter().find(|set| wanted.eq_ignore_ascii_case(set.name())) {
        Some(&set) if set.is_trusted() => return Ok(set),
        Some(_) => error!(Setting, "the `{wanted}` kernels gave wrong results in their self-check on this processor"),
        None => error!(Setting, "this processor has no `{wanted}` kernels"),
    };
    available.retain(|set| set.is_trusted());
    let names: Vec<&str> = available.iter().map(|set| set.name()).collect();
    let hint = phrase!["set ", Setting::Kernels, " to ", names.join(" or "), ", or unset it"];
    Err(error.with_hint(hint).about(Setting::Kernels))
}

fn processor_name(options: &Options) -> String {
    let kernels = instruction_set(options).map_or("", InstructionSet::name);
    match options.thread_count() {
        1 => format!("cpu ({kernels}, 1 thread)"),
        threads => format!("cpu ({kernels}, {threads} threads)"),
    }
}
