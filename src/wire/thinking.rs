//! Whether and how much a model is to think, in every spelling that clients have for that.

use super::fields::{at, field, first_given, invalid, limit};
use crate::error::excerpt;
use crate::{Result, Settings};
use serde_json::Value;

const TEMPLATE_KEYS: [&str; 3] = ["enable_thinking", "thinking", "reasoning_effort"];
const EFFORTS: [&str; 5] =
    ["chat_template_kwargs.reasoning_effort", "reasoning_effort", "reasoning.effort", "output_config.effort", "think"];
const SWITCHES: [&str; 4] =
    ["chat_template_kwargs.enable_thinking", "chat_template_kwargs.thinking", "enable_thinking", "reasoning.enabled"];
/// These are switches only where they are true or false.
const SOMETIMES_SWITCHES: [&str; 2] = ["think", "thinking"];
const BUDGETS: [&str; 5] = [
    "thinking.budget_tokens",
    "thinking_token_budget",
    "thinking_budget_tokens",
    "reasoning_budget_tokens",
    "reasoning.max_tokens",
];

pub fn read(body: &Value, settings: &mut Settings) -> Result<()> {
    for (key, value) in body["chat_template_kwargs"].as_object().into_iter().flatten() {
        ensure!(
            value.is_null() || TEMPLATE_KEYS.contains(&key.as_str()),
            invalid("chat_template_kwargs", format!("can't set `{}`", excerpt(key, 40))).with_hint("leave it out")
        );
    }
    let is_level = |name: &&str| !at(body, name).is_null() && (*name != "think" || !body[name].is_boolean());
    match EFFORTS.into_iter().find(is_level) {
        Some(name) if at(body, name) == "none" => {
            settings.think = Some(false);
            settings.effort = None;
        }
        Some(name) => {
            settings.effort = field(body, name)?;
            settings.think = settings.think.filter(|&is_on| is_on);
        }
        None => {}
    }
    settings.think = switch(body)?.or(settings.think);
    if let Some(name) = first_given(body, &BUDGETS) {
        settings.reasoning_budget = limit(body, name)?;
    }
    Ok(())
}

fn switch(body: &Value) -> Result<Option<bool>> {
    if let Some(name) = first_given(body, &SWITCHES) {
        return field(body, name);
    }
    match field::<String>(body, "thinking.type")?.as_deref() {
        None => Ok(SOMETIMES_SWITCHES.iter().find_map(|&name| body[name].as_bool())),
        Some("enabled" | "adaptive") => Ok(Some(true)),
        Some("disabled") => Ok(Some(false)),
        Some(_) => Err(invalid("thinking.type", "isn't supported").with_hint("give enabled, adaptive or disabled")),
    }
}
