//! How a runtime is set up.

use super::choices::{Device, DraftModel, Dtype, KvType, Quant};
use super::home::Home;
use crate::backend::gpu::check::Records;
use crate::cache::DEFAULT_OFFLOAD_THRESHOLD;
use crate::cache::disk::Folder;
use crate::error::{Error, Result, Setting};
use crate::model::catalog::DEFAULT_MODEL;
use crate::notice::{Notice, Observer};
use crate::platform;

/// A longer context must be asked for, since its K/V can outgrow a laptop's memory.
const LONGEST_DEFAULT_CONTEXT: usize = 32 * 1024;

/// Wraps the runner in one that errs, to show that checks can fail.
#[cfg(test)]
pub type Fault = fn(Box<dyn crate::step::Runner>) -> Box<dyn crate::step::Runner>;

/// What [`Runtime::open`](super::Runtime::open) loads, and how it runs. Start from [`Options::new`].
///
/// Only `model`, `quant`, `kv_type`, `device` and `dtype` can change the logits of a prompt, and `context` for a model
/// with LongRoPE. On any model, `context` can change a reply: it ends one that would pass it, and decides which turns of
/// a long chat are in the prompt.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// A catalog name, a hub id (with `:Q4_K_M` or the like for GGUF), a folder, or a `.gguf` file.
    pub model: String,
    /// How safetensors weights are quantized. A GGUF file runs as stored.
    pub quant: Quant,
    /// How keys and values are kept.
    pub kv_type: KvType,
    /// What the model runs on.
    pub device: Device,
    /// The type that unquantized weights run in on a candle device. By default CUDA and Metal take the checkpoint's.
    pub dtype: Option<Dtype>,
    /// By default, the physical cores that this process may use.
    pub threads: Option<usize>,
    /// Forces an instruction set: `avx512`, `avx-vnni`, `avx2`, `i8mm`, `neon` or `scalar`.
    pub kernels: Option<String>,
    /// The most tokens in a prompt and its reply. By default the model's own limit, up to 32,768.
    pub context: Option<usize>,
    /// Where converted weights, K/V and chats are kept. With none, the default, nothing is written but downloads.
    pub home: Option<Home>,
    /// Never contact the hub.
    pub offline: bool,
    /// Whether K/V is reused at all.
    pub cache: bool,
    /// How much K/V stays in RAM while nothing holds it. By default, all runtimes of a [`Host`](super::Host) share a
    /// quarter of what their weights leave, up to 4 GiB.
    pub cache_bytes: Option<u64>,
    /// The same for the memory of a GPU or a candle device. By default half of what is free.
    pub device_cache_bytes: Option<u64>,
    /// The cap on K/V files, over all models. 0 turns them off.
    pub disk_cache_bytes: u64,
    /// The most K/V that sequences may hold before requests wait or fail. By default, all runtimes of a host
    /// share three quarters of what their weights leave.
    pub kv_limit_bytes: Option<u64>,
    /// An evicted page of at least this priority moves down a tier. Others are dropped.
    pub offload_threshold: u8,
    /// Runtimes and requests share K/V only if their salts are equal.
    pub salt: String,
    /// Whether to check several guessed tokens in one step. Without drafts, no draft model is loaded.
    pub drafts: bool,
    /// The smaller model that guesses them, beside guesses from the text. One that is missing while offline, or doesn't
    /// fit in memory, gives a warning.
    pub draft_model: DraftModel,
    /// The most sequences in one step.
    pub parallel: usize,
    /// The most prompt tokens in one step.
    pub step_tokens: usize,
    pub(super) observer: Observer,
    #[cfg(test)]
    pub(super) fault: Option<Fault>,
    /// Stands in for the GPU that would be chosen.
    #[cfg(test)]
    pub(super) gpu: Option<std::sync::Arc<crate::backend::gpu::Device>>,
}

impl Default for Options {
    fn default() -> Self {
        Self::new(DEFAULT_MODEL)
    }
}

impl Options {
    /// The defaults, for this model.
    pub fn new(model: impl Into<String>) -> Self {
        Self {
            model: model.into(),
            quant: Quant::DEFAULT,
            kv_type: KvType::F16,
            device: Device::Auto,
            dtype: None,
            threads: None,
            kernels: None,
            context: None,
            home: None,
            offline: false,
            cache: true,
            cache_bytes: None,
            device_cache_bytes: None,
            disk_cache_bytes: 8 << 30,
            kv_limit_bytes: None,
            offload_threshold: DEFAULT_OFFLOAD_THRESHOLD,
            salt: String::new(),
            drafts: true,
            draft_model: DraftModel::Auto,
            parallel: 8,
            step_tokens: 256,
            observer: Observer::default(),

            #[cfg(test)]
            fault: None,
            #[cfg(test)]
            gpu: None,
        }
    }

    /// Sends progress and warnings to `observe`, which may be called from any thread. That may be one that all of a
    /// host's runtimes share, so it must neither block nor wait for a runtime.
    pub fn on_notice(&mut self, observe: impl Fn(Notice) + Send + Sync + 'static) {
        self.observer = Observer::new(observe);
    }

    /// Refuses counts that are out of range, as opening a runtime would.
    pub fn validate(&self) -> Result<()> {
        let counts = [
            (Setting::Threads, self.threads, 1, 1024),
            (Setting::Context, self.context, 2, 1 << 24),
            (Setting::Parallel, Some(self.parallel), 1, 1024),
            (Setting::StepTokens, Some(self.step_tokens), 1, 8192),
            (Setting::OffloadThreshold, Some(self.offload_threshold.into()), 0, 101),
        ];
        for (setting, value, least, most) in counts {
            let Some(value) = value else { continue };
            ensure!(
                (least..=most).contains(&value),
                Error::invalid(setting, format!("{value} is out of range"))
                    .with_hint(format!("give {least} to {most}"))
            );
        }
        Ok(())
    }

    pub(super) fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(platform::usable_cores)
    }

    /// The context, before it is held to a model's limit.
    pub(super) fn wanted_context(&self) -> usize {
        self.context.unwrap_or(LONGEST_DEFAULT_CONTEXT)
    }

    pub(super) fn context_within(&self, model_limit: usize) -> Result<usize> {
        let context = self.context.unwrap_or(model_limit.min(LONGEST_DEFAULT_CONTEXT));
        ensure!(
            context <= model_limit,
            Error::invalid(Setting::Context, format!("{context} is more than this model's {model_limit} positions"))
                .with_hint("lower it")
        );
        Ok(context)
    }

    /// The folder of K/V files, if that tier is on.
    pub(super) fn kv_folder(&self) -> Option<Folder> {
        self.home.as_ref().filter(|_| self.cache && self.disk_cache_bytes > 0).map(Home::kv)
    }

    pub(super) fn gpu_records(&self) -> Records {
        Records { folder: self.home.as_ref().map(Home::gpu_checks_folder) }
    }

    /// The home, which `what` can't do without.
    pub(super) fn home_for(&self, what: &str) -> Result<&Home> {
        self.home.as_ref().ok_or_else(|| {
            error!(Setting, "{what} needs a home").with_hint(phrase!["set ", Setting::Home]).about(Setting::Home)
        })
    }
}
