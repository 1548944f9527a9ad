//! Loads a model: fetches it, finds room for it, puts its weights where they run, and reads its tokenizer.

mod draft;
mod fetch;
mod fingerprint;
mod hardware;
mod language;
mod network;
mod placement;

pub use draft::Wanted as WantedDraft;
pub use fetch::fetch;
pub use language::Language;
pub use network::Network;

use super::host::Host;
use super::options::Options;
use crate::backend::candle::Target;
use crate::error::Result;
use crate::model::reference::Reference;
use crate::model::{Checkpoint, Loaded};
use placement::Site;
use std::path::PathBuf;

pub struct Model {
    /// A name that finds this model from any folder.
    pub name: String,
    path: PathBuf,
    pub network: Network,
    pub language: Language,
    pub draft_network: Option<Network>,
}

impl Model {
    pub fn load(options: &Options, host: &Host) -> Result<Self> {
        let target = hardware::choose(options)?;
        let wanted_draft = WantedDraft::of(options)?;
        let fetched = fetch(options)?;
        let checkpoint = Checkpoint::open(&fetched.path)?;
        let loaded =
            Loaded::read(&checkpoint, options.quant.format(), options.kv_type.format(), options.wanted_context())?;
        let site = Site::reserve(&checkpoint, &loaded, target, options, host)?;

        // Reading the tokenizer takes as long as everything else in a second start.
        let (language, network) = std::thread::scope(|scope| {
            let reading = std::thread::Builder::new().spawn_scoped(scope, || Language::read(&checkpoint));
            let network = Network::place(site, &checkpoint, loaded, options, host);
            let joined = reading.map(|thread| thread.join().unwrap_or_else(|_| Err(language::damaged())));
            (joined.unwrap_or_else(|_| Language::read(&checkpoint)), network)
        });
        let (language, network) = (language?, network?);
        let draft_network = match wanted_draft {
            Some(wanted) => wanted.load(&network, &language, options, host)?,
            None => None,
        };
        Ok(Self { name: fetched.name, path: fetched.path, network, language, draft_network })
    }

    /// Stock candle-transformers on the same checkpoint and device.
    pub fn reference(&self) -> Result<Reference> {
        let target = self.network.placement.target().cloned().unwrap_or_else(Target::cpu);
        Reference::load(&Checkpoint::open(&self.path)?, target.device)
    }

    pub fn device_name(&self, options: &Options) -> String {
        self.network.placement.target().map_or_else(|| hardware::processor_name(options), |target| target.name.clone())
    }
}
