//! Loads a model: fetches it, finds room for it, puts its weights where they run, and reads its tokenizer.

pub mod auto;
mod description;
mod draft;
mod fetch;
mod fingerprint;
pub mod hardware;
mod language;
mod network;
mod placement;
#[cfg(test)]
mod tests;

pub use description::Description;
pub use draft::Wanted as WantedDraft;
pub use fetch::fetch;
pub use language::Language;
pub use network::Network;

use super::host::Host;
use super::options::Options;
use crate::backend::candle::Target;
use crate::error::Result;
use crate::model::Checkpoint;
use crate::model::reference::Reference;
use hardware::Hardware;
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
        let hardware = hardware::choose(options)?;
        let wanted_draft = WantedDraft::of(options)?;
        let fetched = fetch(options)?;
        let checkpoint = Checkpoint::open(&fetched.path)?;

        // Reading the tokenizer takes as long as everything else in a second start.
        let (language, network) = std::thread::scope(|scope| {
            let reading = std::thread::Builder::new().spawn_scoped(scope, || Language::read(&checkpoint));
            let network = Network::load(&checkpoint, hardware, options, host);
            let joined = reading.map(|thread| thread.join().unwrap_or_else(|_| Err(language::damaged())));
            (joined.unwrap_or_else(|_| Language::read(&checkpoint)), network)
        });
        let (network, language) = (network?, language?);
        let draft_network = match wanted_draft {
            Some(wanted) => wanted.load(&network, &language, options, host)?,
            None => None,
        };
        Ok(Self { name: fetched.name, path: fetched.path, network, language, draft_network })
    }

    /// Stock candle-transformers on the same checkpoint, and on the same device if that is one of candle's.
    pub fn reference(&self) -> Result<Reference> {
        let target = match &self.network.placement.hardware {
            Hardware::Candle(target) => target.clone(),
            Hardware::Cpu | Hardware::Gpu(_) => Target::cpu(),
        };
        Reference::load(&Checkpoint::open(&self.path)?, target.device)
    }
}
