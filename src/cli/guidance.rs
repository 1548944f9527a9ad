//! Constraints and tools as they are typed, after a flag or after /set.

use super::input;
use crate::wire::{choices, openai};
use crate::{Constraint, ErrorKind, Result, Setting, Settings, Tool};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(clap::Args)]
#[command(next_help_heading = "Answers that fit, and tools")]
pub struct GuidanceFlags {
    /// The answer is JSON that fits this JSON Schema
    #[arg(long, global = true, value_name = "FILE|JSON")]
    schema: Option<String>,
    /// The answer matches this regular expression
    #[arg(long, global = true, value_name = "PATTERN", allow_hyphen_values = true, hide_short_help = true)]
    regex: Option<String>,
    /// The answer fits this Lark grammar
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    grammar: Option<PathBuf>,
    /// The answer is one of these, and each gets its log-probability; a JSON list works too
    #[arg(long, global = true, value_name = "A,B,C", allow_hyphen_values = true)]
    choices: Option<String>,
    /// The reply begins with this text, and the model goes on from it
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true, hide_short_help = true)]
    reply_start: Option<String>,
    /// Tools that the model may call, as a JSON list in OpenAI's form
    #[arg(long, global = true, value_name = "FILE")]
    tools: Option<String>,
    /// Whether it must call one [default: auto]
    #[arg(long, global = true, value_name = "auto|none|required|NAME", hide_short_help = true)]
    tool_choice: Option<String>,
    /// A file may be a pipe, so it is read only once.
    #[arg(skip)]
    read: OnceLock<Result<Read>>,
}

#[derive(Clone)]
struct Read {
    constraint: Option<Constraint>,
    tools: Option<Vec<Tool>>,
}

impl GuidanceFlags {
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        let Read { constraint, tools } = self.read.get_or_init(|| self.read()).clone()?;
        settings.constraint = constraint.or(settings.constraint.take());
        if let Some(tools) = tools {
            settings.tools = tools;
        }
        if let Some(word) = &self.tool_choice {
            settings.tool_choice = word.as_str().into();
        }
        settings.reply_start = self.reply_start.clone().or(settings.reply_start.take());
        Ok(())
    }

    fn read(&self) -> Result<Read> {
        let given = [
            self.schema.as_deref().map(schema),
            self.regex.clone().map(|pattern| Ok(Constraint::Regex(pattern))),
            self.grammar.as_deref().map(grammar),
            self.choices.as_deref().map(choices),
        ];
        let mut given = given.into_iter().flatten();
        let constraint = given.next().transpose()?;
        ensure!(
            given.next().is_none(),
            error!(Setting, "only one of --schema, --regex, --grammar and --choices can hold")
                .with_hint("leave one out")
        );
        Ok(Read { constraint, tools: self.tools.as_deref().map(tools).transpose()? })
    }
}

/// JSON, or the name of a file that has it.
pub fn schema(typed: &str) -> Result<Constraint> {
    Ok(openai::schema(&json(typed).map_err(|cause| cause.blaming(Setting::Schema))?))
}

pub fn grammar(path: &Path) -> Result<Constraint> {
    Ok(Constraint::Grammar(input::read_text(path).map_err(|cause| cause.blaming(Setting::Grammar))?))
}

pub fn choices(typed: &str) -> Result<Constraint> {
    choices::typed(typed).map_err(|cause| cause.blaming(Setting::Choices))
}

/// JSON, or the name of a file that has it.
pub fn tools(typed: &str) -> Result<Vec<Tool>> {
    json(typed).and_then(|list| openai::tools(&list)).map_err(|cause| cause.blaming(Setting::Tools))
}

fn json(typed: &str) -> Result<Value> {
    let is_json = typed.trim_start().starts_with(['{', '[']) && !Path::new(typed).is_file();
    let (name, text) = if is_json { ("it", typed.into()) } else { (typed, input::read_text(typed.as_ref())?) };
    serde_json::from_str(&text).map_err(|cause| {
        let kind = if is_json { ErrorKind::Setting } else { ErrorKind::Request };
        error!(Setting, "{name} isn't JSON ({cause})").with_kind(kind).with_hint("correct it there")
    })
}
