//! A request to either completion route.

use super::response::{Api, Response, Shape};
use super::{message, tool};
use crate::Result;
use crate::wire::exchange::{Ask, Ending, Exchange, Input, Model, Venue, logprobs};
use crate::wire::fields::{field, first_given, invalid};
use crate::wire::refusals::{self, Refused};
use crate::wire::{settings, tokens};
use serde_json::Value;

/// The most replies that one request may ask for.
const MOST_CHOICES: usize = 128;
/// OpenAI's default for plain completions.
const TEXT_TOKENS: usize = 16;
const NOT_IN_CHATS: &[Refused] = &[("add_special_tokens", "[false]"), ("system", r#"[""]"#)];

pub fn chat(body: &Value, venue: Venue) -> Result<Exchange> {
    refusals::check(body, NOT_IN_CHATS)?;
    let mut ask = Ask::new(body, settings::read(body, venue.defaults.clone())?)?;
    tool::read_guidance(body, &mut ask.settings)?;
    ask.settings.logprobs = logprobs::top_count(body, field(body, "logprobs")?.unwrap_or(false))?;
    let messages = message::messages(&with_cut_calls_emptied(&body["messages"], &mut ask))?;
    let ending = Ending::of(body, &messages, Ending::Continued)?;
    ask.add_conversation(messages, ending);
    // vLLM's name for getting a continued message back whole.
    if field(body, "echo")? == Some(true) {
        ask.given_bytes = 0;
    }
    finish(Api::Chat, body, ask, Vec::new(), venue)
}

pub fn text(body: &Value, mut venue: Venue) -> Result<Exchange> {
    venue.defaults.max_tokens.get_or_insert(TEXT_TOKENS);
    let mut ask = Ask::new(body, settings::read(body, venue.defaults.clone())?)?;
    tool::read_guidance(body, &mut ask.settings)?;
    ensure!(ask.settings.tools.is_empty(), invalid("tools", "needs messages").with_hint("use /v1/chat/completions"));
    ask.allow_no_tokens();
    ask.settings.logprobs = field(body, "logprobs")?;
    logprobs::check_count(ask.settings.logprobs.unwrap_or(0), "logprobs")?;
    ask.inputs = text_inputs(body, &*venue.model)?;
    let mut echoes = Vec::new();
    if field(body, "echo")? == Some(true) {
        ask.score_prompt = ask.settings.logprobs.is_some();
        echoes = ask.inputs.iter().map(|input| echo(input, &*venue.model)).collect::<Result<_>>()?;
    }
    finish(Api::Text, body, ask, echoes, venue)
}

/// A stream sends a call as it comes, so a client may send back one that a limit cut.
fn with_cut_calls_emptied(messages: &Value, ask: &mut Ask) -> Value {
    let mut messages = messages.clone();
    let lists =
        messages.as_array_mut().into_iter().flatten().filter_map(|one| one.get_mut("tool_calls")?.as_array_mut());
    for arguments in lists.flatten().filter_map(|call| call.pointer_mut("/function/arguments")) {
        if tool::is_cut(arguments) {
            *arguments = Value::Null;
            ask.note("a call that was cut short is shown with no arguments".into());
        }
    }
    messages
}

fn finish(api: Api, body: &Value, mut ask: Ask, echoes: Vec<String>, venue: Venue) -> Result<Exchange> {
    let count = first_given(body, &["n", "n_cmpl"]).unwrap_or("n");
    ask.copies = field(body, count)?.unwrap_or(1);
    let most = MOST_CHOICES.min(venue.most_replies);
    ensure!(
        (1..=most).contains(&ask.copies.saturating_mul(ask.inputs.len())),
        invalid(count, format!("times the number of prompts must be 1 to {most}"))
    );
    ask.fit_to(&venue)?;
    if !ask.streamed {
        let checked = ask.check_held_logprobs(logprobs::MOST_HELD, venue.model.card().context, "max_tokens");
        checked.map_err(|cause| cause.with_hint("lower it, or stream the response"))?;
    }
    let shape = Shape {
        api,
        choices: ask.replies(),
        choices_per_prompt: ask.copies,
        streamed: ask.streamed,
        with_usage: field(body, "stream_options.include_usage")?.unwrap_or(false),
    };
    Ok(Exchange { ask, writer: Box::new(Response::new(shape, venue.model, echoes)) })
}

/// A string or a list of token ids, or a list of either.
fn text_inputs(body: &Value, model: &dyn Model) -> Result<Vec<Input>> {
    let prompt = &body["prompt"];
    let several = prompt.as_array().filter(|list| list.first().is_some_and(|first| !first.is_number()));
    let list = several.map_or(std::slice::from_ref(prompt), Vec::as_slice);
    ensure!(list.len() <= MOST_CHOICES, invalid("prompt", format!("may list at most {MOST_CHOICES} prompts")));
    let adds_first_token = field(body, "add_special_tokens")?.unwrap_or(true);
    if !adds_first_token {
        tokens::check_size(list.iter().filter_map(Value::as_str).map(str::len).sum())?;
    }
    let input = |prompt: &Value| match prompt.as_str() {
        Some(text) if adds_first_token => Ok(Input::Raw(text.into())),
        Some(text) => model.tokenize_raw(text).map(Input::Tokens),
        None => serde::Deserialize::deserialize(prompt)
            .map(Input::Tokens)
            .map_err(|_| invalid("prompt", "must be text or token ids, or a list of those")),
    };
    list.iter().map(input).collect()
}

fn echo(input: &Input, model: &dyn Model) -> Result<String> {
    match input {
        Input::Raw(text) => Ok(text.clone()),
        Input::Tokens(ids) => model.detokenize_raw(ids),
        Input::Messages(_) => unreachable!("a plain completion has no messages"),
    }
}
