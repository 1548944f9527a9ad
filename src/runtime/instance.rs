//! A runtime: a loaded model with its cache.

use super::loading::Model;
use super::{Event, Host, Options, Reply, Request, Settings, Setup, Storing, Timings, tiers};
use crate::cache::CacheStats;
use crate::engine::{Engine, Limits};
use crate::error::{Result, Setting};
use crate::message::Message;
use crate::step::Token;
use std::ops::ControlFlow;
use std::sync::Arc;

/// A loaded model with its cache. Clones share both, and may be used from any thread at once.
///
/// Dropping the last clone finishes writing K/V to disk.
#[derive(Clone)]
pub struct Runtime(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub model: Arc<Model>,
    pub options: Options,
    context: usize,
    pub engine: Engine,
    pub host: Host,
}

/// The engine at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub stats: CacheStats,
    pub timings: Timings,
    /// Each tier's name and bytes, from the top.
    pub tiers: Vec<(&'static str, u64)>,
    pub running: usize,
    pub waiting: usize,
    /// Sequences whose K/V is held.
    pub held: usize,
}

impl Runtime {
    /// Loads a model on the [shared host](Host::shared), downloading it first if need be.
    pub fn open(options: Options) -> Result<Self> {
        Self::open_on(&Host::shared()?, options)
    }

    /// The same on another host.
    pub fn open_on(host: &Host, options: Options) -> Result<Self> {
        options.validate()?;
        Self::start(Arc::new(Model::load(&options, host)?), options, host)
    }

    /// Another runtime on the same weights, with an engine and a cache of its own.
    pub(crate) fn sibling(&self, change: impl FnOnce(&mut Options)) -> Result<Self> {
        let mut options = self.0.options.clone();
        change(&mut options);
        options.validate()?;
        Self::start(self.0.model.clone(), options, &self.0.host)
    }

    fn start(model: Arc<Model>, options: Options, host: &Host) -> Result<Self> {
        let context = options.context_within(model.context())?;
        let runner = model.runner(&options, host)?;
        #[cfg(test)]
        let runner = options.fault.into_iter().fold(runner, |runner, plant| plant(runner));
        let limits = Limits { step_rows: options.step_tokens, sequences: options.parallel };
        let engine = Engine::start(&host.0.driver, runner, tiers::build(&model, &options, host), limits);
        Ok(Self(Arc::new(Shared { model, options, context, engine, host: host.clone() })))
    }

    /// The most tokens that a prompt and its reply may have together.
    pub fn context(&self) -> usize {
        self.0.context
    }

    /// What the model runs on, such as `cpu (avx2, 8 threads)`.
    pub fn device(&self) -> String {
        self.0.model.device_name(&self.0.options)
    }

    /// The default settings, with any sampling that the model recommends.
    pub fn settings(&self) -> Settings {
        Settings { sampling: self.0.model.language.sampling, ..Settings::default() }
    }

    /// One reply to `messages`. `on_event` sees it as it is made, and stops it by returning `Break`.
    pub fn reply(
        &self,
        messages: &[Message],
        settings: &Settings,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Reply> {
        let request = Request { storing: Storing::Always, ..Request::new(self.prompt(messages, settings)?, settings) };
        Ok(self.finish(request, on_event)?.reply)
    }

    /// The tokens of plain text. Control markers in it stay text.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        self.0.model.language.tokenizer.encode(&self.0.model.language.tokenizer.escape(text))
    }

    /// The tokens that ask for a reply to `messages`, by the model's chat template.
    pub fn tokenize_chat(&self, messages: &[Message], settings: &Settings) -> Result<Vec<u32>> {
        Ok(self.prompt(messages, settings)?.tokens.ids)
    }

    /// The text of tokens, without control markers.
    pub fn detokenize(&self, tokens: &[u32]) -> String {
        let bytes: Vec<u8> = tokens.iter().flat_map(|&token| self.token_bytes(token)).collect();
        let text = String::from_utf8_lossy(&bytes);
        text.strip_prefix(' ').filter(|_| self.0.model.language.tokenizer.adds_space).unwrap_or(&text).into()
    }

    pub(crate) fn token_bytes(&self, token: Token) -> Vec<u8> {
        self.0.model.language.tokenizer.bytes(token)
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    pub(crate) fn is_recurrent(&self) -> bool {
        self.0.model.sizes().is_recurrent()
    }

    pub(super) fn check_shiftable(&self) -> Result<()> {
        ensure!(
            !self.is_recurrent(),
            error!(Request, "this model is recurrent: its state has absorbed the tokens, so they can't be shifted out")
                .with_hint(phrase!["erase without ", Setting::Shift])
        );
        Ok(())
    }

    pub(crate) fn thinks(&self) -> bool {
        self.0.model.language.thinking.is_some()
    }

    /// What a saved chat must be opened with to get this model again.
    pub(crate) fn setup(&self) -> Setup {
        let options = &self.0.options;
        Setup {
            model: self.0.model.name.clone(),
            quant: options.quant.to_string(),
            context: options.context.map(|context| context as u32),
        }
    }

    /// Stands for everything about the model that the logits depend on.
    pub(crate) fn fingerprint(&self) -> String {
        self.0.model.placement.fingerprint.to_hex().to_string()
    }

    pub(crate) fn status(&self) -> Result<Status> {
        let names = tiers::names(&self.0.model, &self.0.options);
        self.0.engine.call(move |core| {
            let crate::engine::Load { running, waiting, leases: held } = core.load();
            let timings = core.timings;
            let stats = *core.cache.stats_mut();
            Status { stats, timings, tiers: names.zip(core.cache.tier_bytes()).collect(), running, waiting, held }
        })
    }

    /// Checks the cache's counts, queues, tiers and tree.
    pub(crate) fn check(&self) -> Result<Result<(), String>> {
        self.0.engine.call(|core| core.check())
    }

    /// Waits until all K/V that is due to be written is on disk.
    pub(crate) fn flush(&self) -> Result<()> {
        self.0.engine.call(|core| core.cache.flush())
    }

    /// Adds this process's counts to those that `retake cache stats` shows.
    pub(crate) fn record_stats(&self) {
        if let (Some(folder), Ok(status)) = (self.0.options.kv_folder(), self.status())
            && status.stats.lookups > 0
        {
            // A folder that can't be written has been warned about already.
            let _ = folder.add_stats(status.stats);
        }
    }
}
