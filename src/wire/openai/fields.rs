//! The fields of OpenAI's requests, as the server and prompt files both carry them.
//! A field that we don't implement and that would change the result is refused by name.

use crate::error::Result;
use crate::{Message, Priorities, Retention, Settings};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::time::Duration;

const MOST_RANGES: usize = 1024;

pub fn field<T: DeserializeOwned>(body: &Value, name: &str) -> Result<Option<T>> {
    let value = Some(&body[name]).filter(|value| !value.is_null());
    value
        .map(|value| {
            T::deserialize(value).map_err(|cause| {
                error!(Setting, "`{name}` isn't valid: {}", crate::cli::terminal::excerpt(&cause.to_string(), 160))
            })
        })
        .transpose()
}

pub fn messages(list: &Value) -> Result<Vec<Message>> {
    let list = list.as_array().ok_or_else(|| error!(Request, "`messages` must be a list of messages"))?;
    let read = |(index, message): (usize, &Value)| {
        Message::try_from(message.clone()).map_err(|cause| cause.within(format_args!("in message {}, ", index + 1)))
    };
    list.iter().enumerate().map(read).collect()
}

pub fn settings(body: &Value, mut settings: Settings) -> Result<Settings> {
    refuse_unimplemented(body)?;
    let sampling = &mut settings.sampling;
    sampling.temperature = field(body, "temperature")?.unwrap_or(sampling.temperature);
    sampling.top_k = field::<i64>(body, "top_k")?.map_or(sampling.top_k, |count| count.max(0) as usize);
    // OpenAI allows 0, which leaves only the best token.
    sampling.top_p =
        field(body, "top_p")?.map_or(sampling.top_p, |share: f32| if share == 0.0 { f32::MIN_POSITIVE } else { share });
    sampling.min_p = field(body, "min_p")?.unwrap_or(sampling.min_p);
    sampling.repeat_penalty =
        field(body, "repeat_penalty")?.or(field(body, "repetition_penalty")?).unwrap_or(sampling.repeat_penalty);
    settings.seed = field(body, "seed")
        .or_else(|_| field::<i64>(body, "seed").map(|seed| seed.map(i64::cast_unsigned)))?
        .or(settings.seed);
    settings.max_tokens = field(body, "max_completion_tokens")?.or(field(body, "max_tokens")?).or(settings.max_tokens);
    settings.stop = body["stop"]
        .as_str()
        .map_or_else(|| field(body, "stop"), |stop| Ok(Some(vec![stop.into()])))?
        .unwrap_or(settings.stop);
    let no_reasoning = (body["reasoning_effort"] == "none").then_some(false);
    settings.think = field(&body["chat_template_kwargs"], "enable_thinking")?.or(no_reasoning).or(settings.think);
    if let Some(retention) = field::<RetentionFields>(body, "retention")? {
        settings.priorities = retention.priorities()?;
    }
    settings.validate().map(|()| settings)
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
        ("reasoning_effort", json!(["none"])),
        ("verbosity", json!(["medium"])),
        ("echo", json!([false])),
        ("suffix", json!([""])),
        ("best_of", json!([1])),
        ("grammar", json!([""])),
    ];
    for (name, off) in fields {
        ensure!(
            body[name].is_null() || off.as_array().is_some_and(|off| off.contains(&body[name])),
            error!(Setting, "`{name}` isn't supported").with_hint("leave it out")
        );
    }
    let other =
        body["chat_template_kwargs"].as_object().and_then(|given| given.keys().find(|key| *key != "enable_thinking"));
    other.map_or(Ok(()), |key| {
        Err(error!(Setting, "`chat_template_kwargs` can't set `{key}`").with_hint("leave it out"))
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
            error!(Setting, "`retention` has over {MOST_RANGES} ranges").with_hint("give fewer")
        );
        let retention =
            |fields: &RangeFields| Retention::new(fields.priority, fields.duration_seconds.map(Duration::from_secs));
        let start = self.generated.as_ref().map_or(Ok(Priorities::default()), |fields| {
            retention(fields).map(|kept| Priorities::default().generated(kept))
        })?;
        self.ranges.iter().try_fold(start, |priorities, range| {
            priorities.range(range.start..range.end.unwrap_or(usize::MAX), retention(range)?)
        })
    }
}
