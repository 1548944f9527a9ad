//! Which device and which kernels the options ask for.

use crate::backend::InstructionSet;
use crate::backend::candle::Target;
use crate::error::{Error, Result, Setting};
use crate::runtime::choices::{Device, KvType};
use crate::runtime::options::Options;

/// The candle device to use, or none for our own kernels. What this machine can't do is refused before any download.
pub fn choose(options: &Options) -> Result<Option<Target>> {
    let target = match options.device {
        Device::Auto => Target::cuda(0).or_else(|_| Target::metal()).ok(),
        Device::Cpu => None,
        Device::Cuda(number) => Some(Target::cuda(number)?),
        Device::Metal => Some(Target::metal()?),
        Device::CandleCpu => Some(Target::cpu()),
    };
    ensure!(
        target.is_some() || options.dtype.is_none(),
        Error::invalid(Setting::Dtype, "is for GPUs and candle-cpu").with_hint("leave it out")
    );
    ensure!(
        target.is_none() || options.kv_type == KvType::F16,
        Error::invalid(Setting::KvType, "q8_0 runs only on our own CPU kernels").with_hint(phrase![
            "set it to f16, or ",
            Setting::Device,
            " to cpu"
        ])
    );
    let used = instruction_set(options)?.name();
    let best = InstructionSet::available()[0].name();
    if options.kernels.is_none() && target.is_none() && used != best {
        options.observer.warn(format!("the `{best}` kernels failed their self-check, so the slower `{used}` are used"));
    }
    Ok(target)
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

/// Such as `cpu (avx2, 8 threads)`.
pub fn processor_name(options: &Options) -> String {
    let kernels = instruction_set(options).map_or("", InstructionSet::name);
    match options.thread_count() {
        1 => format!("cpu ({kernels}, 1 thread)"),
        threads => format!("cpu ({kernels}, {threads} threads)"),
    }
}
