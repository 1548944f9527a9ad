//! How the flags and the environment become validated options and settings, and a runtime.

use super::flags::Flags;
use super::{input, terminal};
use crate::error::Result;
use crate::runtime::{Prefix, Setup, catalog};
use crate::{Device, Home, Options, Priorities, Retention, Runtime, Settings};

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
