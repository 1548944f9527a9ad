//! A request for a chat or for a generation.

use super::response::{Api, Response};
use super::{context, message};
use crate::wire::exchange::{Ask, Ending, Exchange, Input, Venue, logprobs};
use crate::wire::fields::{field, invalid};
use crate::wire::openai::tool;
use crate::wire::refusals::{self, Refused};
use crate::wire::{constraints, settings};
use crate::{Constraint, Message, Result, Role};
use serde_json::{Value, json};

const REFUSED: &[Refused] = &[
    ("_debug_render_only", "[false]"),
    ("height", "[0]"),
    ("steps", "[0]"),
    ("suffix", r#"[""]"#),
    ("template", r#"[""]"#),
    ("width", "[0]"),
];

const ONLY_IN_CHATS: &[Refused] = &[("messages", "[[]]"), ("tools", "[[]]")];

/// One with no messages only loads its model.
pub fn chat(body: &Value, venue: Venue) -> Result<Exchange> {
    let mut ask = begin(body, &venue)?;
    if !body["tools"].is_null() {
        ask.settings.tools = message::tools(&body["tools"])?;
    }
    tool::read_tool_choice(body, &mut ask.settings)?;
    let mut messages = if body["messages"].is_null() { Vec::new() } else { message::messages(&body["messages"])? };
    if !messages.is_empty() {
        // Some clients repeat the first message here.
        if let Some(system) = system(body)?.filter(|system| *system != messages[0]) {
            messages.insert(0, system);
        }
        let ending = Ending::of(body, &messages, Ending::Continued)?;
        ask.add_conversation(messages, ending);
    }
    finish(Api::Chat, ask, venue)
}

/// So does one with no prompt.
pub fn generate(body: &Value, venue: Venue) -> Result<Exchange> {
    let mut ask = begin(body, &venue)?;
    refusals::check(body, ONLY_IN_CHATS)?;
    message::check_no_images(body)?;
    let prompt: String = field(body, "prompt")?.unwrap_or_default();
    let system = system(body)?;
    let mut messages = context::read(&field::<Vec<u32>>(body, "context")?.unwrap_or_default())?;
    if prompt.is_empty() {
        return finish(Api::Generate(None), ask, venue);
    }
    if field(body, "raw")? == Some(true) {
        ensure!(
            system.is_none() && messages.is_empty(),
            invalid("raw", "can't go with `system` or `context`").with_hint("put that text in the prompt")
        );
        ask.inputs.push(Input::Raw(prompt));
        return finish(Api::Generate(None), ask, venue);
    }
    if let Some(system) = system {
        messages.retain(|message| message.role != Role::System);
        messages.insert(0, system);
    }
    messages.push(Message::user(prompt));
    ask.add_conversation(messages.clone(), Ending::Finished);
    finish(Api::Generate(Some(messages)), ask, venue)
}

/// There is one only if a request asks for nothing else.
pub fn answer_to_unloading(body: &Value) -> Option<Value> {
    let is_empty = |given: &Value| given.is_null() || given == "" || given.as_array().is_some_and(Vec::is_empty);
    (is_zero(&body["keep_alive"]) && is_empty(&body["prompt"]) && is_empty(&body["messages"])).then(|| {
        json!({
            "model": body["model"].as_str(),
            "created_at": jiff::Timestamp::now().to_string(),
            "message": { "role": "assistant", "content": "" },
            "response": "",
            "done": true,
            "done_reason": "unload",
        })
    })
}

fn system(body: &Value) -> Result<Option<Message>> {
    Ok(field::<String>(body, "system")?.filter(|text| !text.is_empty()).map(|text| Message::new(Role::System, text)))
}

/// A setting counts beside the options too.
fn begin(body: &Value, venue: &Venue) -> Result<Ask> {
    refusals::check(body, REFUSED)?;
    refusals::check(body, refusals::OUTSIDE_COMPLETIONS)?;
    let options = &body["options"];
    ensure!(options.is_null() || options.is_object(), invalid("options", "must be an object"));
    refusals::check(options, refusals::OUTSIDE_COMPLETIONS)?;
    let mut settings = settings::read(options, settings::read(body, venue.defaults.clone())?)?;
    let format = match &body["format"] {
        Value::Null => None,
        Value::String(word) if word.is_empty() => None,
        Value::String(word) if word == "json" => Some(constraints::json_object()),
        schema @ Value::Object(_) => Some(Constraint::Schema(schema.clone())),
        _ => return Err(invalid("format", "must be \"json\" or a JSON Schema")),
    };
    settings.constraint = constraints::read(options, constraints::read(body, format)?)?.or(settings.constraint);
    settings.logprobs = logprobs::top_count(body, field(body, "logprobs")?.unwrap_or(false))?;
    let mut ask = Ask::new(body, settings)?;
    ask.streamed = field(body, "stream")?.unwrap_or(true);
    ask.unloads = is_zero(&body["keep_alive"]);
    ask.allow_no_tokens();
    Ok(ask)
}

fn finish(api: Api, mut ask: Ask, venue: Venue) -> Result<Exchange> {
    ask.fit_to(&venue)?;
    if !ask.streamed {
        ask.check_held_logprobs(logprobs::MOST_HELD_AS_JSON, venue.model.card().context, "num_predict")?;
    }
    let writer = Box::new(Response::new(api, &ask, venue.model));
    Ok(Exchange { ask, writer })
}

/// A duration is a number of seconds, or a number with a unit.
fn is_zero(duration: &Value) -> bool {
    let with_unit = duration.as_str().and_then(|text| text.trim_end_matches(char::is_alphabetic).parse().ok());
    duration.as_f64().or(with_unit) == Some(0.0)
}
