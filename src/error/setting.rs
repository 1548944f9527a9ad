//! What an error can point at, and the library's own name for each.

use std::fmt;

/// Something that a caller can set, or a call that they can make. Errors name these, and each front end has its own
/// words for them: see [`Error::worded`](crate::Error::worded). It displays as the library's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each displays as the item that it stands for")]
pub enum Setting {
    // Of a runtime.
    Model,
    Quant,
    KvType,
    Device,
    Dtype,
    Threads,
    Kernels,
    Context,
    Home,
    Offline,
    CacheBytes,
    KvLimitBytes,
    OffloadThreshold,
    Parallel,
    StepTokens,
    DraftModel,

    // Of a reply.
    Temperature,
    TopP,
    MinP,
    RepeatPenalty,
    FrequencyPenalty,
    PresencePenalty,
    LogitBias,
    MaxTokens,
    Stop,
    Effort,
    Date,
    Logprobs,
    Priorities,
    TextPrompt,
    Schema,
    Regex,
    Grammar,
    Choices,
    Tools,
    ToolChoice,
    ReplyStart,
    Think,

    // Of a prompt file.
    Format,
    Column,
    Template,
    Sheet,
    Comments,
    Conversation,
    Expect,
    Limit,
    Output,
    Resume,
    Overwrite,

    // Of the server.
    ApiKey,
    AllowedHosts,
    AllowedOrigins,
    Address,
    Port,
    MaxQueue,

    // Calls, and ways to make them. Hints name these, but none is ever at fault.
    ListModels,
    ListChats,
    ListPrefixes,
    ListVersions,
    Rewind,
    Switch,
    DropName,
    Shift,
    Replace,
    Unsaved,
    Reference,

    /// A field of another program's JSON, by its name there.
    Field(&'static str),
}

/// A front end's words for a setting. Where it has none, the library's name stays.
pub type Wording = fn(Setting) -> Option<&'static str>;

impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = match self {
            Self::Model => "Options::model",
            Self::Quant => "Options::quant",
            Self::KvType => "Options::kv_type",
            Self::Device => "Options::device",
            Self::Dtype => "Options::dtype",
            Self::Threads => "Options::threads",
            Self::Kernels => "Options::kernels",
            Self::Context => "Options::context",
            Self::Home => "Options::home",
            Self::Offline => "Options::offline",
            Self::CacheBytes => "Options::cache_bytes",
            Self::KvLimitBytes => "Options::kv_limit_bytes",
            Self::OffloadThreshold => "Options::offload_threshold",
            Self::Parallel => "Options::parallel",
            Self::StepTokens => "Options::step_tokens",
            Self::DraftModel => "Options::draft_model",
            Self::Temperature => "Sampling::temperature",
            Self::TopP => "Sampling::top_p",
            Self::MinP => "Sampling::min_p",
            Self::RepeatPenalty => "Sampling::repeat_penalty",
            Self::FrequencyPenalty => "Sampling::frequency_penalty",
            Self::PresencePenalty => "Sampling::presence_penalty",
            Self::LogitBias => "Settings::logit_bias",
            Self::MaxTokens => "Settings::max_tokens",
            Self::Stop => "Settings::stop",
            Self::Effort => "Settings::effort",
            Self::Date => "Settings::date",
            Self::Logprobs => "Settings::logprobs",
            Self::Priorities => "Settings::priorities",
            Self::TextPrompt => "Prompt::text",
            Self::Schema => "Constraint::Schema",
            Self::Regex => "Constraint::Regex",
            Self::Grammar => "Constraint::Grammar",
            Self::Choices => "Constraint::Choices",
            Self::Tools => "Settings::tools",
            Self::ToolChoice => "Settings::tool_choice",
            Self::ReplyStart => "Settings::reply_start",
            Self::Think => "Settings::think",
            Self::Format => "Reading::format",
            Self::Column => "Reading::column",
            Self::Template => "Reading::template",
            Self::Sheet => "Reading::sheet",
            Self::Comments => "Reading::comments",
            Self::Conversation => "Reading::conversation",
            Self::Expect => "Reading::expect",
            Self::Limit => "Reading::limit",
            Self::Output => "Destination::File",
            Self::Overwrite => "Existing::Replace",
            Self::Resume => "Existing::Resume",
            Self::ApiKey => "Access::api_key",
            Self::AllowedHosts => "Access::hosts",
            Self::AllowedOrigins => "Access::origins",
            Self::Address => "host",
            Self::Port => "port",
            Self::MaxQueue => "Config::max_queue",
            Self::ListModels => "models::catalog",
            Self::ListChats => "Chats::list",
            Self::ListPrefixes => "Home::prefixes",
            Self::ListVersions => "History::versions",
            Self::Rewind => "Chat::rewind_to",
            Self::Switch => "Chat::switch",
            Self::DropName => "Chat::drop_name",
            Self::Shift => return out.write_str("shifting"),
            Self::Replace => "IfTaken::Replace",
            Self::Unsaved => "Chats::in_memory",
            Self::Reference => "Plan::reference",
            Self::Field(name) => name,
        };
        write!(out, "`{name}`")
    }
}
