//! The settings that all dialects share, under any of their names. Prompt files carry them too.

use super::fields::{field, first_given, invalid, limit};
use super::{refusals, thinking};
use crate::{Priorities, Result, Retention, Sampling, Settings};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::time::Duration;

const MOST_RANGES: usize = 1024;
const LIMITS: [&str; 5] = ["max_completion_tokens", "max_tokens", "max_output_tokens", "n_predict", "num_predict"];
/// How many of the latest tokens our repeat penalty looks at.
const PENALTY_WINDOW: i64 = 64;

/// `defaults`, but for what `body` sets. They are yet to be validated.
pub fn read(body: &Value, defaults: Settings) -> Result<Settings> {
    refusals::check(body, refusals::EVERYWHERE)?;
    let mut settings = defaults;
    settings.sampling = sampling(body, settings.sampling)?;
    if !body["seed"].is_null() {
        settings.seed = seed(body)?;
    }
    if let Some(name) = first_given(body, &LIMITS) {
        settings.max_tokens = limit(body, name)?;
    }
    if let Some(name) = first_given(body, &["stop", "stop_sequences"]) {
        settings.stop = stops(body, name)?;
    }
    settings.logit_bias = biases(body)?.unwrap_or(settings.logit_bias);
    thinking::read(body, &mut settings)?;
    if let Some(retention) = field::<RetentionFields>(body, "retention")? {
        settings.priorities = retention.priorities()?;
    }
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
    sampling.frequency_penalty = field(body, "frequency_penalty")?.unwrap_or(sampling.frequency_penalty);
    sampling.presence_penalty = field(body, "presence_penalty")?.unwrap_or(sampling.presence_penalty);
    let penalty = field(body, "repeat_penalty")?.or(field(body, "repetition_penalty")?);
    sampling.repeat_penalty = penalty.unwrap_or(sampling.repeat_penalty);
    match field::<i64>(body, "repeat_last_n")? {
        Some(0) => sampling.repeat_penalty = 1.0,
        Some(window) if window != PENALTY_WINDOW && sampling.repeat_penalty != 1.0 => {
            return Err(invalid("repeat_last_n", "isn't supported").with_hint(format!("give 0 or {PENALTY_WINDOW}")));
        }
        _ => {}
    }
    Ok(sampling)
}

/// -1 asks for a random one.
fn seed(body: &Value) -> Result<Option<u64>> {
    match body["seed"].as_u64() {
        Some(seed) => Ok(Some(seed)),
        None => Ok(field(body, "seed")?.filter(|&seed| seed != -1).map(i64::cast_unsigned)),
    }
}

fn stops(body: &Value, name: &'static str) -> Result<Vec<String>> {
    let given: Vec<Option<String>> = match body[name].as_str() {
        Some(one) => vec![Some(one.into())],
        None => field(body, name)?.unwrap_or_default(),
    };
    Ok(given.into_iter().flatten().filter(|stop| !stop.is_empty()).collect())
}

/// An object by tokens' ids, or llama.cpp's list of pairs, in which `false` bans a token.
fn biases(body: &Value) -> Result<Option<BTreeMap<u32, f32>>> {
    let bias = |value: &Value| if *value == false { Some(-100.0) } else { value.as_f64().map(|bias| bias as f32) };
    let read: Option<_> = match &body["logit_bias"] {
        Value::Null => return Ok(None),
        Value::Object(by_id) => by_id.iter().map(|(id, value)| Some((id.parse().ok()?, bias(value)?))).collect(),
        Value::Array(pairs) => {
            pairs.iter().map(|pair| Some((pair[0].as_u64()?.try_into().ok()?, bias(&pair[1])?))).collect()
        }
        _ => None,
    };
    read.map(Some).ok_or_else(|| {
        invalid("logit_bias", "isn't valid").with_hint(r#"give tokens' ids and numbers, as {"123": -100}"#)
    })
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
