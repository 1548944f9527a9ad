//! How the flags and the environment become validated options and settings, and a runtime.

use super::flags::Flags;
use super::{input, terminal, wording};
use crate::{
    Chats, Device, DraftModel, Error, Home, IfTaken, Options, Prefix, Preset, Result, Runtime, SavedModel, Setting,
    Settings,
};

/// A runtime, with the system prompt and the settings that the flags ask for.
pub struct Started {
    pub runtime: Runtime,
    pub preset: Preset,
    pub opening: Opening,
}

/// What the flags put before a conversation, whatever the model. A file may be a pipe, so it is read only once.
pub struct Opening {
    system: Option<String>,
    prefix: Option<Prefix>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    Replies,
    NoReplies,
}

impl Flags {
    /// Checks everything that it can before it loads, or downloads, a model.
    pub fn start(&self, saved: Option<&SavedModel>) -> Result<Started> {
        self.start_for(Work::Replies, saved)
    }

    /// The same for a command that drafts nothing, and so needs no draft model.
    pub fn start_without_drafts(&self) -> Result<Started> {
        ensure!(
            !self.names_draft_model(),
            Error::invalid(Setting::DraftModel, "is for commands that make replies").with_hint("leave it out")
        );
        self.start_for(Work::NoReplies, None)
    }

    fn start_for(&self, work: Work, saved: Option<&SavedModel>) -> Result<Started> {
        self.check_settings()?;
        let prefix = match &self.reply.prefix {
            Some(name) => Some(home()?.prefix(name)?),
            None => None,
        };
        let opening = Opening { system: self.system()?, prefix };
        let saved = saved.or(opening.prefix.as_ref().and_then(|prefix| prefix.model.as_ref()));
        let mut options = self.options(saved)?;
        options.drafts &= work == Work::Replies;
        let runtime = Runtime::open(options)?;
        if self.model.device == Device::Auto && cfg!(any(feature = "cuda", feature = "metal")) {
            terminal::note(format_args!("running on {}", runtime.device()));
        }
        Ok(Started { preset: self.preset_for(&runtime, &opening)?, runtime, opening })
    }

    pub fn preset_for(&self, runtime: &Runtime, opening: &Opening) -> Result<Preset> {
        let settings = self.settings(runtime.settings())?;
        if let Some(prefix) = &opening.prefix {
            return runtime.use_prefix(prefix, settings);
        }
        let mut preset = Preset::new(settings);
        preset.system.clone_from(&opening.system);
        Ok(preset)
    }

    /// Flags come before what a chat or prefix was saved with, and that before the defaults.
    pub fn options(&self, saved: Option<&SavedModel>) -> Result<Options> {
        ensure!(
            !(self.model.no_draft && self.names_draft_model()),
            Error::invalid(Setting::DraftModel, "can't be used with --no-draft").with_hint("leave one out")
        );
        let mut options = Options::default();
        if let Some(saved) = saved {
            options.model.clone_from(&saved.name);
            options.quant = saved.quant;
            options.kv_type = saved.kv_type;
            options.context = saved.context;
        } else if let Some(name) = variable("RETAKE_MODEL") {
            options.model = name;
        }
        self.apply_model_flags(&mut options);
        self.apply_cache_flags(&mut options);
        options.home = Some(home()?);
        options.kernels = variable("RETAKE_KERNELS");
        options.offline = variable("HF_HUB_OFFLINE").is_some_and(|value| is_on(&value));
        options.on_notice(terminal::notices());
        options.validate()?;
        Ok(options)
    }

    /// `settings`, but for what the flags set.
    pub fn settings(&self, mut settings: Settings) -> Result<Settings> {
        let flags = &self.reply;
        let sampling = &mut settings.sampling;
        sampling.temperature = flags.temperature.unwrap_or(sampling.temperature);
        sampling.top_k = flags.top_k.unwrap_or(sampling.top_k);
        sampling.top_p = flags.top_p.unwrap_or(sampling.top_p);
        sampling.min_p = flags.min_p.unwrap_or(sampling.min_p);
        sampling.repeat_penalty = flags.repeat_penalty.unwrap_or(sampling.repeat_penalty);
        sampling.frequency_penalty = flags.frequency_penalty.unwrap_or(sampling.frequency_penalty);
        sampling.presence_penalty = flags.presence_penalty.unwrap_or(sampling.presence_penalty);
        settings.seed = flags.seed.or(settings.seed);
        settings.max_tokens = flags.max_tokens.or(settings.max_tokens);
        settings.think = flags.think.or(settings.think);
        settings.effort = flags.effort.or(settings.effort);
        settings.overflow = flags.overflow.unwrap_or(settings.overflow);
        settings.date = flags.date.clone().or(settings.date);
        settings.logprobs = flags.logprobs;
        if !flags.stop.is_empty() {
            settings.stop.clone_from(&flags.stop);
        }
        self.guidance.apply(&mut settings)?;
        settings.validate()?;
        Ok(settings)
    }

    pub fn check_settings(&self) -> Result<()> {
        self.settings(Settings::default())?;
        Ok(())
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

    fn names_draft_model(&self) -> bool {
        matches!(self.model.draft_model, Some(DraftModel::Named(_)))
    }

    fn apply_model_flags(&self, options: &mut Options) {
        let flags = &self.model;
        if let Some(name) = flags.model.first() {
            options.model.clone_from(name);
        }
        options.quant = flags.quant.unwrap_or(options.quant);
        options.context = flags.ctx.or(options.context);
        options.kv_type = flags.kv_type.unwrap_or(options.kv_type);
        options.device = flags.device;
        options.dtype = flags.dtype;
        options.threads = flags.threads;
        options.drafts = !flags.no_draft;
        options.draft_model = flags.draft_model.clone().unwrap_or(DraftModel::Auto);
        options.parallel = flags.parallel.unwrap_or(options.parallel);
        options.step_tokens = flags.step_tokens.unwrap_or(options.step_tokens);
    }

    fn apply_cache_flags(&self, options: &mut Options) {
        let flags = &self.cache;
        options.cache = !flags.no_cache;
        options.cache_bytes = flags.cache_size.map(|size| size.0);
        options.disk_cache_bytes = flags.disk_cache_size.0;
        options.device_cache_bytes = flags.device_cache_size.map(|size| size.0);
        options.kv_limit_bytes = flags.kv_limit.map(|size| size.0);
        options.offload_threshold = flags.offload_threshold.unwrap_or(options.offload_threshold);
        options.salt = flags.cache_salt.clone().unwrap_or_default();
    }
}

pub fn home() -> Result<Home> {
    match std::env::var_os("RETAKE_HOME") {
        Some(path) if !path.is_empty() => Ok(Home::at(path)),
        _ => Home::platform(),
    }
}

/// For the commands that open no runtime, which would do it.
pub fn finish_forgetting() {
    if let Ok(Err(cause)) = home().map(|home| home.finish_forgetting()) {
        terminal::warn(cause.worded(wording::flag));
    }
}

/// The saved chats, without creating their file just to find it empty.
pub fn existing_chats() -> Result<Chats> {
    let home = home()?;
    if home.has_store() { home.chats() } else { Chats::in_memory() }
}

/// What `--force` means for a name.
pub fn if_taken(force: bool) -> IfTaken {
    if force { IfTaken::Replace } else { IfTaken::Refuse }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// As the hub's own tools read it.
fn is_on(value: &str) -> bool {
    ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str())
}
