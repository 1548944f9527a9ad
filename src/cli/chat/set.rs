//! The settings that /set shows and changes.

use crate::cli::flags::{parse_effort, parse_overflow, parse_switch};
use crate::cli::wording;
use crate::error::{Result, suggestion};
use crate::{Setting, Settings};
use std::str::FromStr;

pub const KEYS: [&str; 12] = [
    "temperature",
    "top-k",
    "top-p",
    "min-p",
    "repeat-penalty",
    "seed",
    "max-tokens",
    "stop",
    "think",
    "effort",
    "overflow",
    "date",
];

pub fn show(settings: &Settings) -> String {
    let sampling = settings.sampling;
    let or_none = |value: Option<String>| value.unwrap_or_else(|| "none".into());
    let values = [
        sampling.temperature.to_string(),
        sampling.top_k.to_string(),
        sampling.top_p.to_string(),
        sampling.min_p.to_string(),
        sampling.repeat_penalty.to_string(),
        or_none(settings.seed.map(|seed| seed.to_string())),
        or_none(settings.max_tokens.map(|limit| limit.to_string())),
        or_none((!settings.stop.is_empty()).then(|| format!("{:?}", settings.stop))),
        or_none(settings.think.map(|on| if on { "on" } else { "off" }.into())),
        or_none(settings.effort.map(|effort| effort.name().into())),
        format!("{:?}", settings.overflow).to_lowercase(),
        or_none(settings.date.clone()),
    ];
    KEYS.iter().zip(values).map(|(key, value)| format!("{key:16}{value}")).collect::<Vec<_>>().join("\n")
}

/// The value `none` clears a setting that can be absent.
pub fn change(mut settings: Settings, key: &str, value: &str) -> Result<Settings> {
    let given = Some(value).filter(|&value| value != "none");
    match key.replace('_', "-").as_str() {
        "temperature" => settings.sampling.temperature = parse(value)?,
        "top-k" => settings.sampling.top_k = parse(value)?,
        "top-p" => settings.sampling.top_p = parse(value)?,
        "min-p" => settings.sampling.min_p = parse(value)?,
        "repeat-penalty" => settings.sampling.repeat_penalty = parse(value)?,
        "seed" => settings.seed = given.map(parse).transpose()?,
        "max-tokens" => settings.max_tokens = given.map(parse).transpose()?,
        "stop" => settings.stop = given.map(stops).unwrap_or_default(),
        "think" => settings.think = given.map(parse_switch).transpose()?,
        "effort" => settings.effort = given.map(parse_effort).transpose()?,
        "overflow" => settings.overflow = parse_overflow(value)?,
        "date" => settings.date = Some(value.into()),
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
