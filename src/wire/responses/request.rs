//! A request for a response.

use super::input::Conversation;
use super::response::{Keeping, Response};
use super::store::{self, Store, Stored};
use super::tools::Origins;
use crate::wire::exchange::{Ask, Ending, Exchange, Venue, logprobs};
use crate::wire::fields::{field, invalid};
use crate::wire::openai::tool;
use crate::wire::refusals::{self, Refused};
use crate::wire::settings;
use crate::{Message, Result, Role, Setting, Settings};
use serde_json::{Value, json};
use std::sync::Arc;

const LIMIT_BYTES: usize = 16 << 20;
const REFUSED: &[Refused] = &[
    ("background", "[false]"),
    ("context_management", "[[]]"),
    ("conversation", "[]"),
    ("prompt", "[]"),
    ("prompt_cache_options.prewarm", "[false]"),
    ("reasoning.context", r#"["auto"]"#),
    ("reasoning.mode", r#"["standard"]"#),
    ("text.verbosity", r#"["medium"]"#),
];

pub fn read(body: &Value, venue: Venue, store: &Arc<Store>) -> Result<Exchange> {
    refusals::check(body, REFUSED)?;
    refusals::check(body, refusals::OUTSIDE_COMPLETIONS)?;
    let mut ask = Ask::new(body, settings::read(body, venue.defaults.clone())?)?;
    let earlier = earlier(body, store)?;
    let history = earlier.as_ref().map_or(&[][..], |stored| &stored.messages);
    let Conversation { mut messages, ending, more_tools, .. } =
        Conversation::read(&body["input"], history.into(), store)?;
    ensure!(
        store::bytes_of(&messages) <= LIMIT_BYTES,
        invalid("input", "makes a conversation of over 16 MiB").with_hint("begin a new one")
    );
    let ending = Ending::of(body, &messages, ending)?;
    let mut origins = Origins::default();
    for list in std::iter::once(&body["tools"]).chain(&more_tools) {
        origins.read(list, &mut ask)?;
    }
    tool::read_tool_choice(body, &mut ask.settings)?;
    tool::read_format(body, "text.format", &mut ask.settings)?;
    let included: Vec<String> = field(body, "include")?.unwrap_or_default();
    let has_logprobs = included.iter().any(|name| name == "message.output_text.logprobs");
    ask.settings.logprobs =
        logprobs::top_count(body, has_logprobs || field(body, "top_logprobs")?.unwrap_or(0_usize) > 0)?;

    let instructions = field::<String>(body, "instructions")?.filter(|text| !text.is_empty());
    let system = instructions.map(|text| Message::new(Role::System, text));
    ask.add_conversation(system.into_iter().chain(messages.iter().cloned()).collect(), ending);
    ask.fit_to(&venue)?;
    ask.check_held_logprobs(logprobs::MOST_HELD_AS_JSON, venue.model.card().context, "max_output_tokens")?;

    let is_stored = field(body, "store")?.unwrap_or(true);
    let messages = messages.split_off(history.len());
    let keeping = is_stored.then(|| Keeping { store: store.clone(), earlier, messages, ending });
    let repeated = repeated(body, &ask.settings, is_stored);
    Ok(Exchange { ask, writer: Box::new(Response::new(repeated, origins, keeping, venue.model)) })
}

fn earlier(body: &Value, store: &Store) -> Result<Option<Arc<Stored>>> {
    let Some(id) = field::<String>(body, "previous_response_id")? else { return Ok(None) };
    store.get(&id).map(Some).ok_or_else(|| {
        invalid("previous_response_id", "names a response that was not found")
            .with_hint("send the whole conversation, since only the latest are kept, and none after a restart")
    })
}

/// What a response repeats of its request. As text, it takes no more room than it did there.
fn repeated(body: &Value, settings: &Settings, is_stored: bool) -> String {
    let given_or = |name: &str, usual: Value| if body[name].is_null() { usual } else { body[name].clone() };
    json!({
        "instructions": body["instructions"],
        "max_output_tokens": settings.max_tokens,
        "metadata": given_or("metadata", json!({})),
        "parallel_tool_calls": !settings.single_call,
        "previous_response_id": body["previous_response_id"],
        "reasoning": body["reasoning"],
        "store": is_stored,
        "temperature": logprobs::as_value(&settings.sampling.temperature),
        "top_p": logprobs::as_value(&settings.sampling.top_p),
        "text": given_or("text", json!({ "format": { "type": "text" } })),
        "tool_choice": given_or("tool_choice", "auto".into()),
        "tools": given_or("tools", json!([])),
        "truncation": "disabled",
    })
    .to_string()
}

pub fn count(tokens: usize) -> Value {
    json!({ "object": "response.input_tokens", "input_tokens": tokens })
}

/// Where it differs from a chat completion's.
pub fn field_for(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::MaxTokens => "`max_output_tokens`",
        Setting::Schema => "`text.format`",
        Setting::Effort => "`reasoning.effort`",
        _ => return None,
    })
}
