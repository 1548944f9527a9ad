//! Opening a candle device, the fixed shapes that are used on it, and its failures as our errors.

use crate::error::{Error, Result, Setting};
use crate::platform;
use candle_core::Device;

/// An open device.
#[derive(Clone)]
pub struct Target {
    pub device: Device,
    /// The kind of device and, where it can be told, its model.
    pub name: String,
    pub tiling: Tiling,
}

/// These decide the order of sums, so their `Debug` text is part of the fingerprint.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// Rows in each matrix product.
    pub rows: usize,
    /// Positions in each chunk of attention.
    pub chunk: usize,
}

impl Tiling {
    /// A GPU reads weights no faster for fewer rows, and pays for each launch, so its shapes are large.
    const GPU: Self = Self { rows: 64, chunk: 1024 };
    const CPU: Self = Self { rows: 8, chunk: 64 };
}

impl Target {
    pub fn cpu() -> Self {
        Self { device: Device::Cpu, name: "candle-cpu".into(), tiling: Tiling::CPU }
    }

    pub fn cuda(ordinal: usize) -> Result<Self> {
        ensure!(
            cfg!(feature = "cuda"),
            error!(Device, "this build has no CUDA")
                .with_hint("install the CUDA toolkit and build with `--features cuda`")
                .about(Setting::Device)
        );
        let device = Device::new_cuda(ordinal).map_err(|cause| {
            error!(Device, "can't open CUDA device {ordinal} ({cause})")
                .with_hint(phrase!["check `nvidia-smi`, or use ", Setting::Device, " cpu"])
                .about(Setting::Device)
        })?;
        Ok(Self { name: format!("cuda ({})", cuda_model(&device)), device, tiling: Tiling::GPU })
    }

    pub fn metal() -> Result<Self> {
        ensure!(
            cfg!(feature = "metal"),
            error!(Device, "this build has no Metal")
                .with_hint("on a Mac, build with `--features metal`")
                .about(Setting::Device)
        );
        let device = Device::new_metal(0).map_err(|cause| {
            error!(Device, "can't open Metal ({cause})")
                .with_hint(phrase!["use ", Setting::Device, " cpu"])
                .about(Setting::Device)
        })?;
        // The GPU is part of the processor, so the processor's name tells one kind from another.
        Ok(Self { device, name: format!("metal ({})", platform::processor_name()), tiling: Tiling::GPU })
    }

    /// The free memory of a device that has its own.
    pub fn free_bytes(&self) -> Option<u64> {
        #[cfg(feature = "cuda")]
        if let Device::Cuda(cuda) = &self.device {
            cuda.cuda_stream().context().bind_to_thread().ok()?;
            return candle_core::cuda::cudarc::driver::result::mem_get_info().ok().map(|(free, _)| free as u64);
        }
        None
    }
}

fn cuda_model(device: &Device) -> String {
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(cuda) => cuda.cuda_stream().context().name().unwrap_or_default(),
        _ => String::new(),
    }
}

#[doc(hidden)]
impl From<candle_core::Error> for Error {
    fn from(cause: candle_core::Error) -> Self {
        let text = cause.to_string();
        let line = text.lines().next().unwrap_or_default();
        if line.to_lowercase().replace('_', " ").contains("out of memory") {
            let hint = phrase!["lower ", Setting::Context, " or ", Setting::Parallel, ", or use a smaller model"];
            return error!(Memory, "the device is out of memory").with_hint(hint);
        }
        error!(Device, "the device failed: {line}").with_hint(phrase![Setting::Device, " cpu avoids it"])
    }
}
