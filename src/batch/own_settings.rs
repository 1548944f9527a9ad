//! The settings that a row has of its own.

use super::columns;
use super::records::{Fields, as_text, json_in_cell};
use crate::wire::{choices, openai, settings};
use crate::{Constraint, Error, Result, Setting, Settings};
use serde_json::Value;

const CONSTRAINTS: [&str; 4] = ["schema", "regex", "grammar", "choices"];
const OTHERS: [&str; 2] = ["stop", "reply_start"];
/// Other programs take these as settings. In a row they only travel along, and may well mean something else.
const LOOKALIKES: [&str; 25] = [
    "model",
    "n",
    "top_p",
    "top_k",
    "min_p",
    "repeat_penalty",
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "logprobs",
    "top_logprobs",
    "max_new_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "stop_sequences",
    "think",
    "effort",
    "reasoning_effort",
    "chat_template_kwargs",
    "function",
    "functions",
    "json_schema",
    "guided_choice",
    "guided_json",
];

#[derive(Default)]
pub struct OwnSettings {
    /// Those that OpenAI has, under its names.
    body: Fields,
    constraint: Option<Constraint>,
    reply_start: Option<String>,
}

impl OwnSettings {
    pub fn new(body: Fields) -> Self {
        Self { body, ..Self::default() }
    }

    /// Reads the fields that shape the reply, but for those that are `used` already, and adds their names to these.
    pub fn read(&mut self, fields: &Fields, used: &mut Vec<String>) -> Result<()> {
        for (column, value) in fields {
            let normalized = columns::normalized(column);
            let mut known = CONSTRAINTS.into_iter().chain(OTHERS).chain(openai::GUIDANCE_FIELDS);
            let Some(name) = known.find(|&name| name == normalized && !used.contains(column)) else { continue };
            if may_be_setting(name, value) {
                used.push(column.clone());
                self.set(name, value).map_err(|cause| cause.blaming(Setting::Field(name)))?;
            }
        }
        ensure!(
            self.constraint.is_none() || !self.body.contains_key("response_format"),
            error!(Request, "`response_format` can't go with another constraint").with_hint("leave one out")
        );
        Ok(())
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let constraint = match name {
            "schema" => openai::schema(&json_in_cell(value.clone())),
            "regex" => Constraint::Regex(as_text(value)),
            "grammar" => Constraint::Grammar(as_text(value)),
            "choices" => choices::typed(&as_text(value))?,
            "reply_start" => {
                self.reply_start = Some(as_text(value));
                return Ok(());
            }
            "stop" => {
                let list = Some(json_in_cell(value.clone())).filter(Value::is_array);
                self.body.insert(name.into(), list.unwrap_or_else(|| as_text(value).into()));
                return Ok(());
            }
            _ => {
                self.body.insert(name.into(), json_in_cell(value.clone()));
                return Ok(());
            }
        };
        ensure!(
            self.constraint.replace(constraint).is_none(),
            error!(Request, "the row has another constraint too").with_hint("leave one out")
        );
        Ok(())
    }

    /// `settings`, but for these.
    pub fn over(&self, settings: Settings) -> Result<Settings> {
        let settings = settings::read(&self.body.clone().into(), self.guiding(settings)?)?;
        settings.validate().map_err(|cause| self.worded(cause))?;
        Ok(settings)
    }

    /// An error that names the row's own settings as such, and not as flags.
    pub fn worded(&self, cause: Error) -> Error {
        let constraint = self.constraint.as_ref().map(Constraint::setting);
        let has = |field: &str| self.body.contains_key(field);
        cause.worded(|setting| match setting {
            Setting::Stop if has("stop") => Some("`stop`"),
            Setting::Tools if has("tools") => Some("`tools`"),
            Setting::ToolChoice if has("tool_choice") => Some("`tool_choice`"),
            Setting::Schema if has("response_format") => Some("`response_format`"),
            Setting::ReplyStart if self.reply_start.is_some() => Some("`reply_start`"),
            _ if Some(setting) == constraint => Some("the row's constraint"),
            _ => None,
        })
    }

    /// The same with only those that decide what a record has, and with no checks.
    pub fn guiding(&self, mut settings: Settings) -> Result<Settings> {
        openai::read_guidance(&self.body.clone().into(), &mut settings)?;
        settings.constraint = self.constraint.clone().or(settings.constraint);
        settings.reply_start = self.reply_start.clone().or(settings.reply_start);
        Ok(settings)
    }

    pub fn choices(&self) -> Option<&[String]> {
        self.constraint.as_ref()?.choices()
    }
}

/// Data sets have these names for other things too, such as a database's schema.
fn may_be_setting(name: &str, value: &Value) -> bool {
    let text = as_text(value);
    match name {
        _ if text.is_empty() => false,
        "schema" | "tools" => text.trim_start().starts_with(['{', '[']),
        "choices" => !text.trim_start().starts_with('{'),
        "grammar" => text.contains(':'),
        _ => true,
    }
}

pub fn looks_like_a_setting(column: &str) -> bool {
    let name = columns::normalized(column);
    LOOKALIKES.iter().chain(&CONSTRAINTS).chain(&openai::GUIDANCE_FIELDS).any(|&known| known == name)
}
