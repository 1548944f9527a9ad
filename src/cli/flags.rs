//! The flags that commands share.

use super::guidance::GuidanceFlags;
use super::terminal::Form;
use crate::{Device, DraftModel, Dtype, Effort, KvType, Overflow, Quant, Result};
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
    pub guidance: GuidanceFlags,
    #[command(flatten)]
    pub cache: CacheFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// Catalog name, hub id, folder or .gguf file; `serve` takes several [default: $RETAKE_MODEL, or smollm2-1.7b]
    #[arg(short, long, global = true)]
    pub model: Vec<String>,
    /// none, q8_0 or q4_0; a GGUF file runs as stored [default: q8_0]
    #[arg(long, global = true)]
    pub quant: Option<Quant>,
    /// f16, or q8_0 to nearly halve K/V in memory and on disk [default: f16]
    #[arg(long, global = true, value_name = "TYPE")]
    pub kv_type: Option<KvType>,
    /// auto, cpu, gpu[:N], cuda[:N], metal or candle-cpu; see `retake devices`
    #[arg(long, global = true, default_value = "auto")]
    pub device: Device,
    /// bf16, f16 or f32, for unquantized weights on cuda, metal or candle-cpu [default: the checkpoint's]
    #[arg(long, global = true, hide_short_help = true)]
    pub dtype: Option<Dtype>,
    /// [default: the physical cores]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<usize>,
    /// The most tokens in a prompt and its reply [default: the model's, up to 32768]
    #[arg(long, global = true, value_name = "N")]
    pub ctx: Option<usize>,
    /// The most sequences that run together [default: 8]
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    pub parallel: Option<usize>,
    /// The most prompt tokens in one step [default: 256]
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    pub step_tokens: Option<usize>,
    /// A smaller model with the same vocabulary, which guesses tokens to speed replies up [default: the catalog's]
    #[arg(long, global = true, value_name = "MODEL|none")]
    pub draft_model: Option<DraftModel>,
    /// Don't check several guessed tokens in one step
    #[arg(long, global = true, hide_short_help = true)]
    pub no_draft: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Replies")]
pub struct ReplyFlags {
    /// The system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    pub system: Option<String>,
    /// Read the system prompt from a file
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "system")]
    pub system_file: Option<PathBuf>,
    /// Use a prefix from `retake cache add` as the system prompt
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    #[arg(conflicts_with_all = ["system", "system_file"])]
    pub prefix: Option<String>,
    /// 0 is greedy [default: the model's, or 0.7]
    #[arg(long, global = true, value_name = "T", allow_negative_numbers = true)]
    pub temperature: Option<f32>,
    /// Sample from this many tokens; 0 is all [default: the model's, or 40]
    #[arg(long, global = true, value_name = "K", hide_short_help = true)]
    pub top_k: Option<usize>,
    /// Sample from this share of the probability [default: the model's, or 0.95]
    #[arg(long, global = true, value_name = "P", allow_negative_numbers = true, hide_short_help = true)]
    pub top_p: Option<f32>,
    /// Drop tokens under this share of the best one's probability [default: the model's, or 0]
    #[arg(long, global = true, value_name = "P", allow_negative_numbers = true, hide_short_help = true)]
    pub min_p: Option<f32>,
    /// Discourage the last 64 tokens; 1 is off [default: the model's, or 1]
    #[arg(long, global = true, value_name = "X", allow_negative_numbers = true, hide_short_help = true)]
    pub repeat_penalty: Option<f32>,
    /// Discourage a token by this much for each time that the reply has it, from -2 to 2 [default: 0]
    #[arg(long, global = true, value_name = "X", allow_negative_numbers = true, hide_short_help = true)]
    pub frequency_penalty: Option<f32>,
    /// Discourage each token that the reply has by this much, from -2 to 2 [default: 0]
    #[arg(long, global = true, value_name = "X", allow_negative_numbers = true, hide_short_help = true)]
    pub presence_penalty: Option<f32>,
    /// Repeats a reply, given the same model, messages, settings, --ctx and --date [default: a new one for each]
    #[arg(long, global = true, value_name = "N")]
    pub seed: Option<u64>,
    /// [default: until the context is full]
    #[arg(long, global = true, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// End the reply before this text; may be repeated
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true, hide_short_help = true)]
    pub stop: Vec<String>,
    /// Whether a thinking model thinks [default: its template's choice]
    #[arg(long, global = true, value_name = "on|off", value_parser = parse_switch, hide_short_help = true)]
    pub think: Option<bool>,
    /// How hard it thinks, if its template has levels, such as `low`, `medium` and `high`
    #[arg(long, global = true, value_name = "LEVEL", value_parser = parse_effort, hide_short_help = true)]
    pub effort: Option<Effort>,
    /// When a chat fills the context, `drop` old turns from view or give an `error` [default: drop]
    #[arg(long, global = true, value_name = "drop|error", value_parser = parse_overflow, hide_short_help = true)]
    pub overflow: Option<Overflow>,
    /// The date that chat templates print [default: today]
    #[arg(long, global = true, value_name = "YYYY-MM-DD", hide_short_help = true)]
    pub date: Option<String>,
    /// Add the N most likely tokens at each position to the JSON
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    pub logprobs: Option<usize>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cache")]
pub struct CacheFlags {
    /// Compute every prompt from its first token; read and write no K/V on disk
    #[arg(long, global = true)]
    pub no_cache: bool,
    /// K/V kept in RAM, such as 512MiB [default: a quarter of the memory, up to 4GiB]
    #[arg(long, global = true, value_name = "SIZE", hide_short_help = true)]
    pub cache_size: Option<ByteSize>,
    /// K/V kept on disk, over all models; 0 turns it off
    #[arg(long, global = true, value_name = "SIZE", default_value = "8GiB", hide_short_help = true)]
    pub disk_cache_size: ByteSize,
    /// K/V kept in a GPU's memory [default: half of what is free]
    #[arg(long, global = true, value_name = "SIZE", hide_short_help = true)]
    pub device_cache_size: Option<ByteSize>,
    /// The most K/V in use at once, past which requests wait or fail [default: what the memory allows]
    #[arg(long, global = true, value_name = "SIZE", hide_short_help = true)]
    pub kv_limit: Option<ByteSize>,
    /// Evicted pages of at least this priority move down a tier [default: 30]
    #[arg(long, global = true, value_name = "P", hide_short_help = true)]
    pub offload_threshold: Option<u8>,
    /// Share K/V only with runs that have the same salt
    #[arg(long, global = true, value_name = "TEXT", hide_short_help = true)]
    pub cache_salt: Option<String>,
}

impl Flags {
    pub fn form(&self) -> Form {
        if self.json { Form::Json } else { Form::Text }
    }
}

pub fn parse_switch(text: &str) -> Result<bool> {
    ensure!(["on", "off"].contains(&text), error!(Setting, "`{text}` isn't on or off"));
    Ok(text == "on")
}

pub fn parse_effort(text: &str) -> Result<Effort> {
    serde_json::from_value(text.into())
        .map_err(|_| error!(Setting, "`{text}` isn't minimal, low, medium, high, xhigh or max"))
}

pub fn parse_overflow(text: &str) -> Result<Overflow> {
    serde_json::from_value(text.into()).map_err(|_| error!(Setting, "`{text}` isn't drop or error"))
}
