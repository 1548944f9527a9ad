//! A model's weights, placed where they run: all of it that knows nothing of text.

use super::hardware;
use super::placement::{Placed, Placement, Site};
use crate::backend::Layout;
use crate::backend::candle::Candle;
use crate::backend::cpu::Cpu;
use crate::error::Result;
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
    pub(super) fn place(
        site: Site,
        checkpoint: &Checkpoint,
        loaded: Loaded,
        options: &Options,
        host: &Host,
    ) -> Result<Self> {
        let placement = site.place(checkpoint, &loaded, options, host)?;
        Ok(Self { placement, weights: loaded.weights.into(), layout: loaded.layout.into() })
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
