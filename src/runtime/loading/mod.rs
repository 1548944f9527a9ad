//! Loads a model: fetches it, finds room for it, puts its weights where they run, and reads its tokenizer.

mod fetch;
mod fingerprint;
mod hardware;
mod language;
mod placement;

pub use fetch::fetch;
pub use language::Language;
pub use placement::Placement;

use super::host::Host;
use super::options::Options;
use crate::backend::Layout;
use crate::backend::candle::{Candle, Target};
use crate::backend::cpu::Cpu;
use crate::error::Result;
use crate::model::reference::Reference;
use crate::model::{Checkpoint, Decoder, Loaded, Weights};
use crate::step::{Runner, SlotSizes};
use placement::{Placed, Site};
use std::path::PathBuf;
use std::sync::Arc;

pub struct Model {
    /// A name that finds this model from any folder.
    pub name: String,
    path: PathBuf,
    weights: Arc<Weights>,
    layout: Arc<Layout>,
    pub placement: Placement,
    pub language: Language,
}

impl Model {
    pub fn load(options: &Options, host: &Host) -> Result<Self> {
        let target = hardware::choose(options)?;
        let fetched = fetch(options)?;
        let checkpoint = Checkpoint::open(&fetched.path)?;
        let loaded = Loaded::read(&checkpoint, options.quant.format(), options.kv_type.format())?;
        let site = Site::reserve(&checkpoint, &loaded, target, options, host)?;

        // Reading the tokenizer takes as long as everything else in a second start.
        let (language, placement) = std::thread::scope(|scope| {
            let reading = std::thread::Builder::new().spawn_scoped(scope, || Language::read(&checkpoint));
            let placement = site.place(&checkpoint, &loaded, options, host);
            let joined = reading.map(|thread| thread.join().unwrap_or_else(|_| Err(language::damaged())));
            (joined.unwrap_or_else(|_| Language::read(&checkpoint)), placement)
        });
        Ok(Self {
            name: fetched.name,
            path: fetched.path,
            language: language?,
            placement: placement?,
            weights: loaded.weights.into(),
            layout: loaded.layout.into(),
        })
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

    /// Stock candle-transformers on the same checkpoint and device.
    pub fn reference(&self) -> Result<Reference> {
        let target = self.placement.target().cloned().unwrap_or_else(Target::cpu);
        Reference::load(&Checkpoint::open(&self.path)?, target.device)
    }

    pub fn device_name(&self, options: &Options) -> String {
        self.placement.target().map_or_else(|| hardware::processor_name(options), |target| target.name.clone())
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

    /// The bytes of weights that each step reads, on the CPU.
    pub fn streamed_bytes(&self) -> Option<u64> {
        let Placed::Cpu(packed) = &self.placement.weights else { return None };
        let table_bytes: usize = self.weights.lookup_tables().map(|table| packed.get(table).bytes.len()).sum();
        Some(packed.bytes() - table_bytes as u64)
    }
}
