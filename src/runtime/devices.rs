//! What a model can run on here.

use super::choices::Device;
use super::loading::auto::{self, Verdict};
use super::loading::hardware;
use super::options::Options;
use crate::backend::candle::Target;
use crate::backend::gpu::check::{self, Trial};
use crate::backend::gpu::{self, Adapter, AdapterKind};
use crate::error::Result;
use crate::platform;
use bytesize::ByteSize;

/// The machine's devices, and the one that [`Device::Auto`] takes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The CPU, then the GPUs from the best, then candle's devices.
    pub devices: Vec<DeviceInfo>,
    /// What [`Device::Auto`] takes for a model of an ordinary size.
    pub auto: Device,
    /// Why, as a phrase.
    pub reason: String,
}

/// One thing that [`Options::device`] can be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// How to ask for it.
    pub device: Device,
    /// What its maker calls it.
    pub name: String,
    /// `processor`, `discrete`, `integrated`, `software` or `candle`.
    pub kind: &'static str,
    /// A GPU's driver, or the CPU's kernels.
    pub driver: String,
    /// The memory that it may use, where that is known.
    pub memory_bytes: Option<u64>,
    /// Why it can't be used, if it can't.
    pub fault: Option<String>,
}

/// Finds the devices. A GPU and driver that are new to the options' home take a few seconds to check.
pub fn survey(options: &Options) -> Result<Survey> {
    let cpu = DeviceInfo {
        device: Device::Cpu,
        name: platform::processor_name(),
        kind: "processor",
        driver: format!("{} kernels", hardware::instruction_set(options)?.name()),
        memory_bytes: Some(platform::memory_bytes()),
        fault: None,
    };
    let mut devices = vec![cpu];
    devices.extend(Adapter::list().iter().map(|adapter| describe_gpu(adapter, options)));
    let cuda = (0..).map_while(|number| Some((Device::Cuda(number), Target::cuda(number).ok()?)));
    let metal = Target::metal().ok().map(|target| (Device::Metal, target));
    let candle = cuda.chain(metal).chain([(Device::CandleCpu, Target::cpu())]);
    devices.extend(candle.map(|(device, target)| describe_candle(device, target)));

    let (auto, reason) = if hardware::PREFERS_CANDLE { among_candle(&devices) } else { among_gpus(&devices, options) };
    Ok(Survey { devices, auto, reason })
}

fn describe_gpu(adapter: &Adapter, options: &Options) -> DeviceInfo {
    let checked = gpu::Device::shared(adapter)
        .and_then(|device| check::sound_abilities(&device, &Trial::USUAL, &options.gpu_records()));
    DeviceInfo {
        device: Device::Gpu(adapter.number),
        name: adapter.name.clone(),
        kind: match adapter.kind {
            AdapterKind::Discrete => "discrete",
            AdapterKind::Integrated => "integrated",
            AdapterKind::Software => "software",
        },
        driver: adapter.driver.clone(),
        memory_bytes: Some(adapter.limits.memory_bytes),
        fault: checked.err().map(|cause| cause.message()),
    }
}

fn describe_candle(device: Device, target: Target) -> DeviceInfo {
    let memory_bytes = target.free_bytes();
    DeviceInfo { device, name: target.name, kind: "candle", driver: String::new(), memory_bytes, fault: None }
}

fn among_candle(devices: &[DeviceInfo]) -> (Device, String) {
    match devices.iter().find(|info| matches!(info.device, Device::Cuda(_) | Device::Metal)) {
        Some(info) => (info.device, "this build prefers it".into()),
        None => (Device::Cpu, "this build looks for CUDA or Metal, and found neither".into()),
    }
}

fn among_gpus(devices: &[DeviceInfo], options: &Options) -> (Device, String) {
    let is_listed = devices.iter().any(|info| info.device == Device::Gpu(0));
    let reason = match auto::verdict(options) {
        Verdict::Raced(_, race) if race.is_won() => {
            let least = ByteSize(auto::LEAST_WEIGHT_BYTES);
            let speed = format!("it is {:.1} times as fast as the CPU", race.speedup());
            return (Device::Gpu(0), format!("{speed}. A model that is under {least}, or doesn't fit, takes the CPU"));
        }
        Verdict::Raced(_, race) => format!("the GPU is only {:.1} times as fast", race.speedup()),
        Verdict::KernelsForced => "certain kernels of the CPU are asked for".into(),
        Verdict::NoGpu if !is_listed => "there is no GPU with a driver for Vulkan or Metal".into(),
        Verdict::NoGpu | Verdict::OnlySoftware => "there is no GPU, and a software driver is far slower".into(),
        Verdict::Unsound(cause) => cause.message(),
    };
    (Device::Cpu, reason)
}
