//! A model's weights, placed where they run: all of it that knows nothing of text.

use super::auto;
use super::hardware::{self, Hardware};
use super::placement::{Placed, Placement, Site};
use crate::backend::Layout;
use crate::backend::candle::Candle;
use crate::backend::cpu::Cpu;
use crate::backend::gpu::{Demand, Gpu};
use crate::engine::MOST_DRAFTS;
use crate::error::{ErrorKind, Result};
use crate::model::{Checkpoint, Decoder, Loaded, Weights};
use crate::runtime::host::Host;
use crate::runtime::options::Options;
use crate::step::{Runner, SlotSizes};
use std::sync::Arc;

pub struct Network {
    weights: Arc<Weights>,
    layout: Arc<Layout>,
    pub placement: Placement,
}

impl Network {
    /// With no `hardware`, it goes on a GPU if there is one that is worth it and can take it.
    pub(super) fn load(
        checkpoint: &Checkpoint,
        hardware: Option<Hardware>,
        options: &Options,
        host: &Host,
    ) -> Result<Self> {
        let loaded = read(checkpoint, options)?;
        let gpu = if hardware.is_none() { auto::gpu_for(&loaded, options) } else { None };
        let Some(gpu) = gpu.map(Hardware::Gpu) else {
            return Self::place(checkpoint, loaded, hardware.unwrap_or(Hardware::Cpu), options, host);
        };
        match Self::place(checkpoint, loaded, gpu.clone(), options, host) {
            Ok(network) => {
                options.observer.chose(format!("running on {}", gpu.name(options)));
                Ok(network)
            }
            Err(cause) if matches!(cause.kind(), ErrorKind::Memory | ErrorKind::Device) => {
                auto::do_without(&cause, options);
                Self::load(checkpoint, Some(Hardware::Cpu), options, host)
            }
            Err(cause) => Err(cause),
        }
    }

    pub(super) fn place(
        checkpoint: &Checkpoint,
        loaded: Loaded,
        hardware: Hardware,
        options: &Options,
        host: &Host,
    ) -> Result<Self> {
        let site = Site::reserve(checkpoint, &loaded, hardware, options, host)?;
        let placement = site.place(checkpoint, &loaded, options, host)?;
        let network = Self { placement, weights: loaded.weights.into(), layout: loaded.layout.into() };
        // Some of a GPU's limits show only once a runner is made, and by then it is too late to do without the GPU.
        if let Hardware::Gpu(_) = network.placement.hardware {
            network.runner(options, host)?;
        }
        Ok(network)
    }

    pub fn runner(&self, options: &Options, host: &Host) -> Result<Box<dyn Runner>> {
        let weights = self.weights.clone();
        let layout = self.layout.clone();
        Ok(match &self.placement.weights {
            Placed::Cpu(packed) => {
                let pool = host.0.pool.with_threads(options.thread_count());
                let backend = Cpu::new(packed.clone(), layout.clone(), hardware::instruction_set(options)?, pool);
                Box::new(Decoder { backend, weights, layout })
            }
            Placed::Gpu(placed) => {
                let demand = Demand {
                    rows: options.step_tokens + options.parallel * (1 + MOST_DRAFTS),
                    context: options.wanted_context().min(self.context()),
                };
                let backend = Gpu::new(placed, &layout, demand, |gpu, spans| weights.forward(gpu, spans, &|| false))?;
                Box::new(Decoder { backend, weights, layout })
            }
            Placed::Candle(placed) => {
                Box::new(Decoder { backend: Candle::new(placed.clone(), layout.clone()), weights, layout })
            }
        })
    }

    pub fn context(&self) -> usize {
        self.weights.spec.context
    }

    pub fn vocabulary(&self) -> usize {
        self.weights.spec.vocabulary
    }

    pub fn sizes(&self) -> SlotSizes {
        self.layout.sizes()
    }

    /// The bytes of weights that one token reads, on the CPU.
    pub fn streamed_bytes(&self) -> Option<u64> {
        let Placed::Cpu(packed) = &self.placement.weights else { return None };
        let unread_bytes: usize = self.weights.unread().map(|matrix| packed.get(matrix).bytes.len()).sum();
        Some(packed.bytes() - unread_bytes as u64)
    }
}

pub(super) fn read(checkpoint: &Checkpoint, options: &Options) -> Result<Loaded> {
    Loaded::read(checkpoint, options.quant.format(), options.kv_type.format(), options.wanted_context())
}
