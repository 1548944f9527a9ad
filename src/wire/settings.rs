//! The settings in OpenAI's requests, as the server and prompt files both carry them.
//! A field that we don't implement and that would change the result is refused by name.

use super::fields::{field, invalid};
use crate::{Priorities, Result, Retention, Sampling, Settings};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

const MOST_RANGES: usize = 1024;

/// `defaults`, but for what `body` sets.
pub fn read(body: &Value, defaults: Settings) -> Result<Settings> {
    refuse_unimplemented(body)?;
    let mut settings = defaults;
    settings.sampling = sampling(body, settings.sampling)?;
    settings.seed = seed(body)?.or(settings.seed);
    settings.max_tokens = field(body, "max_completion_tokens")?.or(field(body, "max_tokens")?).or(settings.max_tokens);
    settings.stop = stops(body)?.unwrap_or(settings.stop);
    let for_template = &body["chat_template_kwargs"];
    let has_effort = if for_template["reasoning_effort"].is_null() { body } else { for_template };
    if has_effort["reasoning_effort"] == "none" {
        settings.think = Some(false);
        settings.effort = None;
    } else {
        settings.effort = field(has_effort, "reasoning_effort")?.or(settings.effort);
    }
    settings.think = field(for_template, "enable_thinking")?.or(field(for_template, "thinking")?).or(settings.think);
    if let Some(retention) = field::<RetentionFields>(body, "retention")? {
        settings.priorities = retention.priorities()?;
    }
    settings.validate()?;
    Ok(settings)
}

fn sampling(body: &Value, mut sampling: Sampling) -> Result<Sampling> {
    sampling.temperature = field(body, "temperature")?.unwrap_or(sampling.temperature);
    if let Some(count) = field::<i64>(body, "top_k")? {
        sampling.top_k = count.max(0) as usize;
    }
    if let Some(share) = field::<f32>(body, "top_p")? {
        // OpenAI allows 0, which leaves only the best token.
        sampling.top_p = if share == 0.0 { f32::MIN_POSITIVE } else { share };
    }
    sampling.min_p = field(body, "min_p")?.unwrap_or(sampling.min_p);
    let penalty = field(body, "repeat_penalty")?.or(field(body, "repetition_penalty")?);
    sampling.repeat_penalty = penalty.unwrap_or(sampling.repeat_penalty);
    Ok(sampling)
}

fn seed(body: &Value) -> Result<Option<u64>> {
    match body["seed"].as_u64() {
        Some(seed) => Ok(Some(seed)),
        None => Ok(field(body, "seed")?.map(i64::cast_unsigned)),
    }
}

fn stops(body: &Value) -> Result<Option<Vec<String>>> {
    match body["stop"].as_str() {
        Some(one) => Ok(Some(vec![one.into()])),
        None => field(body, "stop"),
    }
}

fn refuse_unimplemented(body: &Value) -> Result<()> {
    // Each with the values that mean that it is off.
    let fields = [
        ("tools", json!([[]])),
        ("functions", json!([[]])),
        ("tool_choice", json!(["none", "auto"])),
        ("function_call", json!(["none", "auto"])),
        ("response_format", json!([{ "type": "text" }])),
        ("frequency_penalty", json!([0, 0.0])),
        ("presence_penalty", json!([0, 0.0])),
        ("logit_bias", json!([{}])),
        ("modalities", json!([["text"]])),
        ("audio", json!([])),
        ("web_search_options", json!([])),
        ("verbosity", json!(["medium"])),
        ("echo", json!([false])),
        ("suffix", json!([""])),
        ("best_of", json!([1])),
        ("grammar", json!([""])),
    ];
    for (name, off) in fields {
        let is_off = body[name].is_null() || off.as_array().is_some_and(|off| off.contains(&body[name]));
        ensure!(is_off, invalid(name, "isn't supported").with_hint("leave it out"));
    }
    for (key, _) in body["chat_template_kwargs"].as_object().into_iter().flatten() {
        ensure!(
            ["enable_thinking", "thinking", "reasoning_effort"].contains(&key.as_str()),
            invalid("chat_template_kwargs", format!("can't set `{key}`")).with_hint("leave it out")
        );
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RetentionFields {
    #[serde(default)]
    ranges: Vec<RangeFields>,
    generated: Option<RangeFields>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RangeFields {
    #[serde(default)]
    start: usize,
    end: Option<usize>,
    priority: u8,
    duration_seconds: Option<u64>,
}

impl RetentionFields {
    fn priorities(self) -> Result<Priorities> {
        ensure!(
            self.ranges.len() <= MOST_RANGES,
            invalid("retention", format!("has over {MOST_RANGES} ranges")).with_hint("give fewer")
        );
        let mut priorities = Priorities::default();
        if let Some(generated) = self.generated {
            priorities = priorities.generated(generated.retention()?);
        }
        for range in self.ranges {
            priorities = priorities.range(range.start..range.end.unwrap_or(usize::MAX), range.retention()?)?;
        }
        Ok(priorities)
    }
}

impl RangeFields {
    fn retention(&self) -> Result<Retention> {
        Retention::new(self.priority, self.duration_seconds.map(Duration::from_secs))
    }
}
