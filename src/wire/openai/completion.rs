//! A request to either completion route.

use super::message;
use crate::wire::fields::{field, invalid};
use crate::wire::settings;
use crate::{Prompt, Result, Settings};
use serde_json::Value;

/// The most replies that one request may ask for.
const MOST_CHOICES: usize = 128;
const MOST_LOGPROBS: usize = 20;
/// The most log-probabilities that a response which isn't streamed may come to hold.
const MOST_HELD_LOGPROBS: usize = 1 << 22;
/// A parsed value takes up to a hundred times the room of its text.
const MOST_VALUES: usize = 1 << 18;
/// OpenAI's default for plain completions.
const TEXT_TOKENS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Chat,
    Text,
}

pub struct Completion {
    pub prompts: Vec<Prompt>,
    pub settings: Settings,
    pub salt: String,
    pub shape: Shape,
}

/// What the server has room for.
pub struct Room {
    pub choices: usize,
    pub context: usize,
}

/// What the response must look like.
#[derive(Clone, Copy)]
pub struct Shape {
    pub api: Api,
    /// How many choices there are in all, those of one prompt together.
    pub choices: usize,
    pub choices_per_prompt: usize,
    pub streamed: bool,
    pub with_usage: bool,
    pub has_logprobs: bool,
}

impl Completion {
    pub fn parse(api: Api, body: &[u8], defaults: Settings, room: Room) -> Result<Self> {
        ensure!(
            count_values(body) <= MOST_VALUES,
            error!(Request, "the body has over {MOST_VALUES} JSON values").with_hint("send less")
        );
        // The parser refuses nesting deeper than 128.
        let body: Value =
            serde_json::from_slice(body).map_err(|cause| error!(Request, "the body isn't valid JSON ({cause})"))?;
        ensure!(body.is_object(), error!(Request, "the body must be a JSON object"));
        let mut settings = settings::read(&body, defaults)?;
        super::tool::read_guidance(&body, &mut settings)?;
        settings.validate()?;
        settings.logprobs = logprobs(api, &body)?;
        if api == Api::Text {
            settings.max_tokens.get_or_insert(TEXT_TOKENS);
        }
        let choices_per_prompt: usize = field(&body, "n")?.unwrap_or(1);
        let salt = field(&body, "cache_salt")?.unwrap_or_default();
        let prompts = match api {
            Api::Chat => vec![Prompt::messages(message::messages(&body["messages"])?)],
            Api::Text => text_prompts(&body["prompt"])?,
        };
        let choices = choices_per_prompt.saturating_mul(prompts.len());
        let most = MOST_CHOICES.min(room.choices);
        ensure!(
            (1..=most).contains(&choices),
            invalid("n", format!("times the number of prompts must be 1 to {most}"))
        );
        let streamed: bool = field(&body, "stream")?.unwrap_or(false);
        if !streamed && let Some(count) = settings.logprobs {
            let most_tokens = MOST_HELD_LOGPROBS / (choices * (count + 1));
            ensure!(
                settings.max_tokens.unwrap_or(usize::MAX).min(room.context) <= most_tokens,
                invalid(
                    "max_tokens",
                    format!("must be at most {most_tokens} for {choices} choices with these log-probabilities")
                )
                .with_hint("lower it, or stream the response")
            );
        }
        let with_usage = field(&body["stream_options"], "include_usage")?.unwrap_or(false);
        let has_logprobs = settings.logprobs.is_some();
        let shape = Shape { api, choices, choices_per_prompt, streamed, with_usage, has_logprobs };
        Ok(Self { prompts, settings, salt, shape })
    }
}

/// Each value but the outermost follows a comma or an opening bracket.
fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => {
                let _escaped = bytes.next();
            }
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn logprobs(api: Api, body: &Value) -> Result<Option<usize>> {
    let count = match api {
        Api::Text => field(body, "logprobs")?,
        Api::Chat => {
            let wanted = field(body, "logprobs")?.unwrap_or(false);
            let top = field(body, "top_logprobs")?.unwrap_or(0);
            ensure!(wanted || top == 0, invalid("top_logprobs", "needs `logprobs` to be true"));
            wanted.then_some(top)
        }
    };
    ensure!(
        count.is_none_or(|count| count <= MOST_LOGPROBS),
        invalid("top_logprobs", format!("may be at most {MOST_LOGPROBS}"))
    );
    Ok(count)
}

/// A string or a list of token ids, or a list of either.
fn text_prompts(prompt: &Value) -> Result<Vec<Prompt>> {
    let several = prompt.as_array().filter(|list| list.first().is_some_and(|first| !first.is_number()));
    let Some(list) = several else { return Ok(vec![text_prompt(prompt)?]) };
    ensure!(list.len() <= MOST_CHOICES, invalid("prompt", format!("may list at most {MOST_CHOICES} prompts")));
    list.iter().map(text_prompt).collect()
}

fn text_prompt(prompt: &Value) -> Result<Prompt> {
    if let Some(text) = prompt.as_str() {
        return Ok(Prompt::text(text));
    }
    let ids: Result<Vec<u32>, _> = serde::Deserialize::deserialize(prompt);
    ids.map(Prompt::tokens).map_err(|_| invalid("prompt", "must be text or token ids, or a list of those"))
}
