//! The flags that commands share, and how they and the environment become validated options and settings.

use super::{input, terminal};
use crate::error::Result;
use crate::runtime::{Prefix, Setup, catalog};
use crate::{Device, Dtype, Home, Options, Overflow, Priorities, Quant, Retention, Runtime, Settings};
use bytesize::ByteSize;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Flags {
    /// Print one JSON object a line
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    pub reply: ReplyFlags,
    #[command(flatten)]
    pub cache: CacheFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// Catalog name, hub id, folder or .gguf file [default: $RETAKE_MODEL, or smollm2-1.7b]
    #[arg(short, long, global = true)]
    model: Option<String>,
    /// none, q8_0 or q4_0; a GGUF file runs as stored [default: q8_0]
    #[arg(long, global = true)]
    quant: Option<Quant>,
    /// auto, cpu, cuda[:N], metal or candle-cpu
    #[arg(long, global = true, default_value = "auto")]
    device: Device,
    /// bf16, f16 or f32, for unquantized weights on a GPU [default: the checkpoint's]
    #[arg(long, global = true, hide_short_help = true)]
    dtype: Option<Dtype>,
    /// [default: the physical cores]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<usize>,
    /// The most tokens in a prompt and its reply [default: the model's, up to 32768]
    #[arg(long, global = true, value_name = "N")]
    ctx: Option<usize>,
    /// The most sequences that run together [default: 8]
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    parallel: Option<usize>,
    /// The most prompt tokens in one step [default: 256]
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    step_tokens: Option<usize>,
    /// Don't check several guessed tokens in one step
    #[arg(long, global = true, hide_short_help = true)]
    no_draft: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Replies")]
pub struct ReplyFlags {
    /// The system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Read the system prompt from a file
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "system")]
    system_file: Option<PathBuf>,
    /// Use a prefix from `retake cache add` as the system prompt
    #[arg(long, global = true, value_name = "NAME", conflicts_with_all = ["system", "system_file"], hide_short_help = true)]
    prefix: Option<String>,
    /// 0 is greedy [default: the model's, or 0.7]
    #[arg(long, global = true, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Sample from this many tokens; 0 is all [default: the model's, or 40]
    #[arg(long, global = true, value_name = "K", hide_short_help = true)]
    top_k: Option<usize>,
    /// Sample from this share of the probability [default: the model's, or 0.95]
    #[arg(long, global = true, value_name = "P", allow_negative_numbers = true, hide_short_help = true)]
    top_p: Option<f32>,
    /// Drop tokens under this share of the best one's probability [default: the model's, or 0]
    #[arg(long, global = true, value_name = "P", allow_negative_numbers = true, hide_short_help = true)]
    min_p: Option<f32>,
    /// Discourage the last 64 tokens; 1 is off [default: the model's, or 1]
    #[arg(long, global = true, value_name = "X", allow_negative_numbers = true, hide_short_help = true)]
    repeat_penalty: Option<f32>,
    /// The same seed gives the same reply [default: a new one for each]
    #[arg(long, global = true, value_name = "N")]
    pub seed: Option<u64>,
    /// [default: until the context is full]
    #[arg(long, global = true, value_name = "N")]
    max_tokens: Option<usize>,
    /// End the reply before this text; may be repeated
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true, hide_short_help = true)]
    stop: Vec<String>,
    /// Whether a thinking model thinks [default: its template's choice]
    #[arg(long, global = true, value_name = "on|off", value_parser = parse_switch, hide_short_help = true)]
    think: Option<bool>,
    /// When a chat fills the context, `drop` old turns from view or give an `error` [default: drop]
    #[arg(long, global = true, value_name = "drop|error", value_parser = parse_overflow, hide_short_help = true)]
    overflow: Option<Overflow>,
    /// The date that chat templates print [default: today]
    #[arg(long, global = true, value_name = "YYYY-MM-DD", hide_short_help = true)]
    date: Option<String>,
    /// Add the N most likely tokens at each position to the JSON
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    logprobs: Option<usize>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cache")]
pub struct CacheFlags {
    /// Compute every prompt from its first token; read and write no K/V on disk
    #[arg(long, global = true)]
    no_cache: bool,
    /// K/V kept in RAM, such as 512MiB [default: a quarter of the memory, up to 4GiB]
    #[arg(long, global = true, value_name = "SIZE", hide_short_help = true)]
    cache_size: Option<ByteSize>,
    /// K/V kept on disk, over all models; 0 turns it off
    #[arg(long, global = true, value_name = "SIZE", default_value = "8GiB", hide_short_help = true)]
    pub disk_cache_size: ByteSize,
    /// K/V kept in a GPU's memory [default: half of what is free]
    #[arg(long, global = true, value_name = "SIZE", hide_short_help = true)]
    device_cache_size: Option<ByteSize>,
    /// The most K/V in use at once, past which requests wait or fail [default: what the memory allows]
    #[arg(long, global = true, value_name = "SIZE", hide_short_help = true)]
    kv_limit: Option<ByteSize>,
    /// Evicted pages of at least this priority move down a tier [default: 30]
    #[arg(long, global = true, value_name = "P", hide_short_help = true)]
    offload_threshold: Option<u8>,
    /// Share K/V only with runs that have the same salt
    #[arg(long, global = true, value_name = "TEXT", hide_short_help = true)]
    cache_salt: Option<String>,
}

pub fn parse_switch(text: &str) -> Result<bool> {
    ensure!(["on", "off"].contains(&text), error!(Setting, "`{text}` isn't on or off"));
    Ok(text == "on")
}

pub fn parse_overflow(text: &str) -> Result<Overflow> {
    serde_json::from_value(text.into()).map_err(|_| error!(Setting, "`{text}` isn't drop or error"))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn home() -> Result<Home> {
    std::env::var_os("RETAKE_HOME")
        .filter(|path| !path.is_empty())
        .map_or_else(Home::platform, |path| Ok(Home::at(path)))
}

/// A runtime with the system prompt and settings that the flags ask for.
pub struct Started {
    pub runtime: Runtime,
    pub preset: crate::Preset,
}

impl Flags {
    /// Flags come before what a chat or prefix was saved with, and that before the defaults.
    pub fn options(&self, saved: Option<&Setup>) -> Result<Options> {
        let (model, cache) = (&self.model, &self.cache);
        let saved = saved.filter(|saved| !saved.model.is_empty());
        let name = model.model.clone().or(saved.map(|saved| saved.model.clone())).or_else(|| variable("RETAKE_MODEL"));
        let mut options = Options::new(name.unwrap_or_else(|| catalog::DEFAULT_MODEL.into()));
        options.quant = model.quant.or(saved.and_then(|saved| saved.quant.parse().ok())).unwrap_or(options.quant);
        options.context = model.ctx.or(saved.and_then(|saved| saved.context).map(|context| context as usize));
        (options.device, options.dtype, options.threads, options.drafts) =
            (model.device, model.dtype, model.threads, !model.no_draft);
        options.parallel = model.parallel.unwrap_or(options.parallel);
        options.step_tokens = model.step_tokens.unwrap_or(options.step_tokens);
        (options.cache, options.disk_cache_bytes) = (!cache.no_cache, cache.disk_cache_size.0);
        [options.cache_bytes, options.device_cache_bytes, options.kv_limit_bytes] =
            [cache.cache_size, cache.device_cache_size, cache.kv_limit].map(|size| size.map(|size| size.0));
        options.offload_threshold = cache.offload_threshold.unwrap_or(options.offload_threshold);
        options.salt = cache.cache_salt.clone().unwrap_or_default();
        options.home = Some(home()?);
        options.kernels = variable("RETAKE_KERNELS");
        options.offline = variable("HF_HUB_OFFLINE")
            .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
        options.on_notice(terminal::notices());
        options.validate().map(|()| options)
    }

    pub fn names_model(&self) -> bool {
        self.model.model.is_some()
    }

    pub fn settings(&self, mut settings: Settings) -> Result<Settings> {
        let (flags, sampling) = (&self.reply, &mut settings.sampling);
        sampling.temperature = flags.temperature.unwrap_or(sampling.temperature);
        sampling.top_k = flags.top_k.unwrap_or(sampling.top_k);
        sampling.top_p = flags.top_p.unwrap_or(sampling.top_p);
        sampling.min_p = flags.min_p.unwrap_or(sampling.min_p);
        sampling.repeat_penalty = flags.repeat_penalty.unwrap_or(sampling.repeat_penalty);
        settings.seed = flags.seed.or(settings.seed);
        settings.max_tokens = flags.max_tokens.or(settings.max_tokens);
        settings.think = flags.think.or(settings.think);
        settings.overflow = flags.overflow.unwrap_or(settings.overflow);
        settings.date = flags.date.clone().or(settings.date);
        settings.logprobs = flags.logprobs;
        if !flags.stop.is_empty() {
            settings.stop.clone_from(&flags.stop);
        }
        settings.validate().map(|()| settings)
    }

    pub fn check_settings(&self) -> Result<()> {
        self.settings(Settings::default())?;
        Ok(())
    }

    /// Checks everything that it can before it loads, or downloads, a model.
    pub fn start(&self, saved: Option<&Setup>) -> Result<Started> {
        self.settings(Settings::default())?;
        let prefix = self.reply.prefix.as_ref().map(|name| home()?.store_to_read()?.prefix(name)).transpose()?;
        let system = prefix.as_ref().map_or_else(|| self.system(), |prefix| Ok(Some(prefix.text.clone())))?;
        let prefix_setup = prefix.as_ref().map(|prefix| Setup {
            model: prefix.model.clone(),
            quant: prefix.quant.clone(),
            context: None,
        });
        let runtime = Runtime::open(self.options(saved.or(prefix_setup.as_ref()))?)?;
        if self.model.device == Device::Auto && cfg!(any(feature = "cuda", feature = "metal")) {
            terminal::note(format_args!("running on {}", runtime.device()));
        }
        let mut settings = self.settings(runtime.settings())?;
        if let Some(prefix) = &prefix {
            settings.priorities = prefix_priorities(&runtime, prefix, &settings)?.1;
        }
        Ok(Started {
            runtime,
            preset: crate::Preset { system, settings, owner: prefix.map_or(0, |prefix| prefix_owner(&prefix.name)) },
        })
    }

    pub fn system(&self) -> Result<Option<String>> {
        let Some(path) = &self.reply.system_file else { return Ok(self.reply.system.clone()) };
        let text = input::read_text(path)?;
        ensure!(
            !text.trim().is_empty(),
            error!(Request, "{} is empty", path.display()).with_hint("put the system prompt in it")
        );
        Ok(Some(text))
    }
}

/// A named prefix's tokens, and the priority that they are kept at.
pub fn prefix_priorities(runtime: &Runtime, prefix: &Prefix, settings: &Settings) -> Result<(Vec<u32>, Priorities)> {
    let tokens = runtime.coming_prefix(&[crate::Message::new(crate::Role::System, &prefix.text)], settings)?;
    let retention = Retention::until(prefix.priority, prefix.deadline_ms.map(i64::cast_unsigned))?;
    Priorities::default().range(0..tokens.len().max(1), retention).map(|priorities| (tokens, priorities))
}

pub fn prefix_owner(name: &str) -> u64 {
    u64::from_le_bytes(*blake3::hash(name.as_bytes()).as_bytes().first_chunk().expect("a hash has eight bytes"))
}

pub fn if_taken(force: bool) -> crate::runtime::IfTaken {
    if force { crate::runtime::IfTaken::Replace } else { crate::runtime::IfTaken::Refuse }
}
