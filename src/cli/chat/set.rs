//! The settings that /set shows and changes.

use crate::cli::flags::{parse_effort, parse_overflow, parse_switch};
use crate::cli::terminal::excerpt;
use crate::cli::{guidance, wording};
use crate::error::{Result, suggestion};
use crate::{Constraint, Setting, Settings, ToolChoice};
use std::str::FromStr;

pub const KEYS: [&str; 21] = [
    "temperature",
    "top-k",
    "top-p",
    "min-p",
    "repeat-penalty",
    "frequency-penalty",
    "presence-penalty",
    "seed",
    "max-tokens",
    "stop",
    "think",
    "effort",
    "overflow",
    "date",
    "schema",
    "regex",
    "grammar",
    "choices",
    "reply-start",
    "tools",
    "tool-choice",
];
/// How much of a long value is shown.
const VALUE_CHARS: usize = 60;

pub fn show(settings: &Settings) -> String {
    let sampling = settings.sampling;
    let or_none = |value: Option<String>| value.unwrap_or_else(|| "none".into());
    let constraint = |key: &str| {
        let own = settings.constraint.as_ref().filter(|constraint| key_of(constraint.setting()) == Some(key));
        or_none(own.map(|constraint| excerpt(&source_of(constraint), VALUE_CHARS)))
    };
    let tools: Vec<&str> = settings.tools.iter().map(|tool| tool.name.as_str()).collect();
    let values = [
        sampling.temperature.to_string(),
        sampling.top_k.to_string(),
        sampling.top_p.to_string(),
        sampling.min_p.to_string(),
        sampling.repeat_penalty.to_string(),
        sampling.frequency_penalty.to_string(),
        sampling.presence_penalty.to_string(),
        or_none(settings.seed.map(|seed| seed.to_string())),
        or_none(settings.max_tokens.map(|limit| limit.to_string())),
        or_none((!settings.stop.is_empty()).then(|| format!("{:?}", settings.stop))),
        or_none(settings.think.map(|on| if on { "on" } else { "off" }.into())),
        or_none(settings.effort.map(|effort| effort.name().into())),
        format!("{:?}", settings.overflow).to_lowercase(),
        or_none(settings.date.clone()),
        constraint("schema"),
        constraint("regex"),
        constraint("grammar"),
        constraint("choices"),
        or_none(settings.reply_start.as_ref().map(|text| format!("{text:?}"))),
        or_none((!tools.is_empty()).then(|| tools.join(", "))),
        settings.tool_choice.to_string(),
    ];
    KEYS.iter().zip(values).map(|(key, value)| format!("{key:19}{value}")).collect::<Vec<_>>().join("\n")
}

fn source_of(constraint: &Constraint) -> String {
    match constraint {
        Constraint::Schema(schema) => schema.to_string(),
        Constraint::Regex(text) | Constraint::Grammar(text) => text.clone(),
        Constraint::Choices(choices) => format!("{choices:?}"),
    }
}

/// The value `none` clears a setting that can be absent. A constraint replaces any other.
pub fn change(mut settings: Settings, key: &str, value: &str) -> Result<Settings> {
    let given = Some(value).filter(|&value| value != "none");
    match key.replace('_', "-").as_str() {
        "temperature" => settings.sampling.temperature = parse(value)?,
        "top-k" => settings.sampling.top_k = parse(value)?,
        "top-p" => settings.sampling.top_p = parse(value)?,
        "min-p" => settings.sampling.min_p = parse(value)?,
        "repeat-penalty" => settings.sampling.repeat_penalty = parse(value)?,
        "frequency-penalty" => settings.sampling.frequency_penalty = parse(value)?,
        "presence-penalty" => settings.sampling.presence_penalty = parse(value)?,
        "seed" => settings.seed = given.map(parse).transpose()?,
        "max-tokens" => settings.max_tokens = given.map(parse).transpose()?,
        "stop" => settings.stop = given.map(stops).unwrap_or_default(),
        "think" => settings.think = given.map(parse_switch).transpose()?,
        "effort" => settings.effort = given.map(parse_effort).transpose()?,
        "overflow" => settings.overflow = parse_overflow(value)?,
        "date" => settings.date = Some(value.into()),
        "schema" | "regex" | "grammar" | "choices" | "reply-start" | "tools" | "tool-choice" if value.is_empty() => {
            return Err(error!(Setting, "give a value"));
        }
        "schema" | "regex" | "grammar" | "choices" if given.is_none() => {
            settings.constraint.take_if(|constraint| key_of(constraint.setting()) == Some(key));
        }
        "schema" => settings.constraint = Some(guidance::schema(value)?),
        "regex" => settings.constraint = Some(Constraint::Regex(value.into())),
        "grammar" => settings.constraint = Some(guidance::grammar(value.as_ref())?),
        "choices" => settings.constraint = Some(guidance::choices(value)?),
        // In JSON's quotes, it can end with a space.
        "reply-start" => settings.reply_start = given.map(|text| serde_json::from_str(text).unwrap_or(text.into())),
        "tools" if given.is_none() => {
            settings.tools.clear();
            settings.tool_choice = ToolChoice::Auto;
        }
        "tools" => settings.tools = guidance::tools(value)?,
        "tool-choice" => settings.tool_choice = value.into(),
        _ => {
            let hint = suggestion(key, KEYS).unwrap_or_else(|| "/set lists them".into());
            return Err(error!(Request, "there is no setting `{key}`").with_hint(hint));
        }
    }
    Ok(settings)
}

/// What /set calls a setting, if it has it.
pub fn key_of(setting: Setting) -> Option<&'static str> {
    wording::flag(setting)?.strip_prefix("--").filter(|key| KEYS.contains(key))
}

fn parse<T: FromStr>(value: &str) -> Result<T> {
    ensure!(!value.is_empty(), error!(Setting, "give a value"));
    value.parse().map_err(|_| error!(Setting, "`{value}` isn't a number that fits"))
}

/// A JSON list of strings, or else one string as it is.
fn stops(text: &str) -> Vec<String> {
    serde_json::from_str(text).unwrap_or_else(|_| vec![text.into()])
}
