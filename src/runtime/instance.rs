//! A runtime: a loaded model with its cache, on a host.

use super::choices::DraftModel;
use super::home::Home;
use super::host::Host;
use super::loading::{Language, Model};
use super::options::Options;
use super::saved_model::SavedModel;
use super::settings::{Effort, Settings};
use super::tiers;
use crate::engine::{self, Engine, Limits, Reach, Scout};
use crate::error::{Result, Setting};
use std::sync::{Arc, Weak};

/// A loaded model with its cache. Clones share both, and may be used from any thread at once.
///
/// Dropping the last clone finishes writing K/V to disk. Chats, sequences and handles each have a clone.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

/// A runtime that may have been dropped.
pub(super) struct WeakRuntime(Weak<Shared>);

struct Shared {
    model: Arc<Model>,
    options: Options,
    context: usize,
    engine: Engine,
    host: Host,
}

impl Runtime {
    /// Loads a model on the [shared host](Host::shared), downloading it first if need be.
    pub fn open(options: Options) -> Result<Self> {
        Self::open_on(&Host::shared()?, options)
    }

    /// The same on another host.
    pub fn open_on(host: &Host, options: Options) -> Result<Self> {
        options.validate()?;
        if let Some(Err(cause)) = options.home.as_ref().map(Home::finish_forgetting) {
            options.observer.warn(cause.to_string());
        }
        Self::start(Arc::new(Model::load(&options, host)?), options, host)
    }

    /// Loads another model on this runtime's host, with its other options. A draft model that was named for this one
    /// gives way to the other's default.
    pub fn open_beside(&self, model: &SavedModel) -> Result<Self> {
        let SavedModel { name, quant, kv_type, context } = model.clone();
        let mut options = Options { model: name, quant, kv_type, context, ..self.options().clone() };
        if matches!(options.draft_model, DraftModel::Named(_)) {
            options.draft_model = DraftModel::Auto;
        }
        Self::open_on(self.host(), options)
    }

    /// What it was opened with.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// What it shares its threads and memory on.
    pub fn host(&self) -> &Host {
        &self.0.host
    }

    /// The most tokens that a prompt and its reply may have together.
    pub fn context(&self) -> usize {
        self.0.context
    }

    /// What the model runs on, such as `cpu (avx2, 8 threads)`.
    pub fn device(&self) -> String {
        self.model().network.placement.hardware.name(self.options())
    }

    /// Whether a draft model is loaded beside it.
    pub fn has_draft_model(&self) -> bool {
        self.model().draft_network.is_some() && self.options().drafts
    }

    /// The default settings, with any sampling that the model recommends.
    pub fn settings(&self) -> Settings {
        Settings { sampling: self.language().sampling, ..Settings::default() }
    }

    /// Whether the model can reason before it answers.
    pub fn thinks(&self) -> bool {
        self.language().thinking.is_some()
    }

    /// The level nearest to `wanted` that the model's template has, if it has levels. Of two, it is the higher.
    pub fn nearest_effort(&self, wanted: Effort) -> Option<Effort> {
        let mut levels = Effort::ALL;
        levels.reverse();
        levels.sort_by_key(|&level| (level as u8).abs_diff(wanted as u8));
        levels.into_iter().find(|level| self.language().template.knows_effort(level.name()))
    }

    /// What gets this model again, from any folder.
    pub fn saved_model(&self) -> SavedModel {
        let Options { quant, kv_type, context, .. } = *self.options();
        SavedModel { name: self.model().name.clone(), quant, kv_type, context }
    }

    /// Stands for everything about the model that the logits depend on, in hex.
    pub fn fingerprint(&self) -> String {
        self.model().network.placement.fingerprint.to_hex().to_string()
    }

    /// Fails once the engine or its GPU has stopped, after which every request does. It never waits for the engine.
    pub fn check_health(&self) -> Result<()> {
        ensure!(self.engine().is_alive(), engine::stopped());
        self.model().network.placement.check_health()
    }

    /// Another runtime on the same weights and host, with an engine and a cache of its own.
    pub(super) fn sibling(&self, options: Options) -> Result<Self> {
        options.validate()?;
        Self::start(self.model().clone(), options, self.host())
    }

    pub(super) fn downgrade(&self) -> WeakRuntime {
        WeakRuntime(Arc::downgrade(&self.0))
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn model(&self) -> &Arc<Model> {
        &self.0.model
    }

    pub(super) fn language(&self) -> &Language {
        &self.0.model.language
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(super) fn is_recurrent(&self) -> bool {
        self.model().network.sizes().is_recurrent()
    }

    pub(super) fn check_shiftable(&self) -> Result<()> {
        ensure!(
            !self.is_recurrent(),
            error!(Request, "this model is recurrent: its state has absorbed the tokens, so they can't be shifted out")
                .with_hint(phrase!["erase without ", Setting::Shift])
        );
        Ok(())
    }

    fn start(model: Arc<Model>, options: Options, host: &Host) -> Result<Self> {
        let context = options.context_within(model.network.context())?;
        let runner = model.network.runner(&options, host)?;
        #[cfg(test)]
        let runner = options.fault.into_iter().fold(runner, |runner, plant| plant(runner));
        let limits = Limits { step_rows: options.step_tokens, sequences: options.parallel };
        let draft = model.draft_network.as_ref().filter(|_| options.drafts);
        let caches = tiers::build(&model.network, draft, &options, host);
        let engine = Engine::start(&host.0.driver, runner, caches.main, limits);
        if let Some((draft, cache)) = draft.zip(caches.draft) {
            let reach =
                Reach { context: draft.context(), vocabulary: draft.vocabulary().min(model.network.vocabulary()) };
            engine.engage(Scout::new(draft.runner(&options, host)?, cache, reach));
        }
        Ok(Self(Arc::new(Shared { model, options, context, engine, host: host.clone() })))
    }
}

impl WeakRuntime {
    pub fn upgrade(&self) -> Option<Runtime> {
        self.0.upgrade().map(Runtime)
    }
}

/// Adds the runtime's counts to its home's.
impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(folder) = self.options.kv_folder()
            && let Ok(stats) = self.engine.call(|core| *core.cache.stats_mut())
            && stats.lookups > 0
        {
            // A folder that can't be written has been warned about already.
            let _ = folder.add_stats(stats);
        }
    }
}
