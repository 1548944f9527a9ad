//! Loads the draft model. It changes only the speed, so one that can't be had is a warning, unless it is a mistake.

use super::language::Language;
use super::network::{self, Network};
use crate::backend::Matrix;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::model::hub::{Hub, Patience};
use crate::model::{Checkpoint, Source, catalog};
use crate::notice::Observer;
use crate::runtime::choices::{DraftModel, Quant};
use crate::runtime::host::Host;
use crate::runtime::options::Options;
use bytesize::ByteSize;
use std::path::PathBuf;

/// Its guesses are hardly worse for this, and come much sooner.
const QUANT: Quant = Quant::Q4_0;
/// Its weights may take one in this many bytes of the free memory, since they lower the limit on K/V.
const MEMORY_DIVISOR: u64 = 4;

/// The draft model that the options ask for.
pub struct Wanted {
    name: String,
    source: Source,
    /// Whether the caller named it, and not the catalog.
    is_named: bool,
}

impl Wanted {
    pub fn of(options: &Options) -> Result<Option<Self>> {
        let name = match &options.draft_model {
            _ if !options.drafts => None,
            DraftModel::None => None,
            DraftModel::Auto => catalog::draft_for(&options.model),
            DraftModel::Named(name) => Some(name.as_str()),
        };
        let Some(name) = name else { return Ok(None) };
        let source = Source::parse(name).map_err(blame)?;
        Ok(Some(Self { name: name.into(), source, is_named: options.draft_model != DraftModel::Auto }))
    }

    /// Downloads it, if it can.
    pub fn pull(&self, options: &Options) {
        if let Err(cause) = self.fetch(options, Patience::Full) {
            self.do_without(&cause, &options.observer);
        }
    }

    pub(super) fn load(
        &self,
        main: &Network,
        language: &Language,
        options: &Options,
        host: &Host,
    ) -> Result<Option<Network>> {
        let patience = if self.is_named { Patience::Full } else { Patience::Brief };
        let loaded = self.fetch(options, patience).and_then(|path| {
            let checkpoint = Checkpoint::open(&path)?;
            // The catalog's pairs are known to match, and reading a tokenizer would slow every start.
            if self.is_named {
                self.check_vocabulary(&Language::read(&checkpoint)?, language)?;
            }
            place(&checkpoint, main, options, host)
        });
        let is_out_of_reach = |cause: &Error| {
            matches!(cause.kind(), ErrorKind::Memory | ErrorKind::Device) || cause.setting() == Some(Setting::Offline)
        };
        match loaded {
            Ok(network) => Ok(Some(network)),
            Err(cause) if self.is_named && !is_out_of_reach(&cause) => Err(blame(cause)),
            Err(cause) => {
                self.do_without(&cause, &options.observer);
                Ok(None)
            }
        }
    }

    fn fetch(&self, options: &Options, patience: Patience) -> Result<PathBuf> {
        Hub { offline: options.offline, observer: observer(options), patience }
            .fetch(&self.source)
            .map(|found| found.path)
    }

    fn check_vocabulary(&self, own: &Language, main: &Language) -> Result<()> {
        ensure!(
            own.tokenizer.has_vocabulary_of(&main.tokenizer),
            error!(Model, "{} has another vocabulary than the model", self.name).with_hint(phrase![
                "set ",
                Setting::DraftModel,
                " to a smaller model of the same family, or to none"
            ])
        );
        Ok(())
    }

    fn do_without(&self, cause: &Error, observer: &Observer) {
        observer.warn(format_args!(
            "replies will be slower without the draft model {}: {}",
            self.name,
            cause.message()
        ));
    }
}

/// Puts it beside the main model.
fn place(checkpoint: &Checkpoint, main: &Network, options: &Options, host: &Host) -> Result<Network> {
    let options = Options { quant: QUANT, observer: observer(options), ..options.clone() };
    let loaded = network::read(checkpoint, &options)?;
    let hardware = main.placement.hardware.clone();
    let weight_bytes: u64 = loaded.matrices.iter().map(Matrix::bytes).sum();
    let free_bytes = hardware.free_bytes().unwrap_or_else(|| host.free_bytes());
    ensure!(
        weight_bytes <= free_bytes / MEMORY_DIVISOR,
        error!(
            Memory,
            "its {} would leave too little of the {} of memory",
            ByteSize(weight_bytes),
            ByteSize(free_bytes)
        )
    );
    Network::place(checkpoint, loaded, hardware, &options, host)
}

fn observer(options: &Options) -> Observer {
    options.observer.with_tasks_ending(" for drafts")
}

fn blame(cause: Error) -> Error {
    cause.within("for drafts, ").about(Setting::DraftModel)
}
