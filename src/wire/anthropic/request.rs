//! A request for a message, or for the count of its tokens.

use super::message::Conversation;
use super::response::Response;
use super::thinking::Visibility;
use crate::wire::exchange::{Ask, Ending, Exchange, Venue};
use crate::wire::fields::{at, field, first_given, invalid};
use crate::wire::openai::tool;
use crate::wire::refusals::{self, Refused};
use crate::wire::settings;
use crate::{Result, Setting, Settings, ToolChoice};
use serde_json::Value;
use std::collections::HashSet;

const REFUSED: &[Refused] = &[
    ("compaction", "[]"),
    ("container", "[]"),
    // Clearing no thinking is what we do.
    ("context_management.edits", r#"[[], [{"type": "clear_thinking_20251015", "keep": "all"}]]"#),
    ("output_config.task_budget", "[]"),
    ("resumption", "[]"),
    ("thread", "[]"),
];

pub fn read(body: &Value, venue: Venue) -> Result<Exchange> {
    refusals::check(body, REFUSED)?;
    refusals::check(body, refusals::OUTSIDE_COMPLETIONS)?;
    let mut ask = Ask::new(body, settings::read(body, venue.defaults.clone())?)?;
    if venue.model.thinks() {
        // In this dialect, a model thinks only when it is asked to.
        ask.settings.think = ask.settings.think.or(venue.defaults.think).or(Some(false));
    }
    ask.settings.logprobs = None;
    let format = first_given(body, &["output_config.format", "output_format"]).unwrap_or("output_config.format");
    tool::read_format(body, format, &mut ask.settings)?;
    let Conversation { messages, loaded_tools } = Conversation::read(body)?;
    read_tools(body, &loaded_tools, &mut ask)?;
    read_tool_choice(body, &mut ask.settings)?;
    let ending = Ending::of(body, &messages, Ending::Continued)?;
    ask.add_conversation(messages, ending);
    ask.allow_no_tokens();
    ask.fit_to(&venue)?;
    Ok(Exchange { ask, writer: Box::new(Response::new(venue.model, Visibility::read(body)?)) })
}

/// A deferred tool is shown once it has been loaded. If only the vendor's search could load it, that is at once.
fn read_tools(body: &Value, loaded: &HashSet<String>, ask: &mut Ask) -> Result<()> {
    if body["mcp_servers"].as_array().is_some_and(|servers| !servers.is_empty()) {
        ask.leave_out_tool(&"mcp_servers".into());
    }
    ensure!(body["tools"].is_null() || body["tools"].is_array(), invalid("tools", "must be a list"));
    let list = body["tools"].as_array().map_or(&[][..], Vec::as_slice);
    let shows_all = list.iter().any(|given| given["type"].as_str().is_some_and(|kind| kind.starts_with("tool_search")));
    for (given, number) in list.iter().zip(1..) {
        if !matches!(given["type"].as_str(), None | Some("custom" | "function")) {
            ask.leave_out_tool(&given["type"]);
            continue;
        }
        let mut tool = tool::function(given.get("function").unwrap_or(given))
            .map_err(|cause| tool::numbered(number, cause).blaming(Setting::Tools))?;
        if !given["input_examples"].is_null() {
            tool.description += &format!("\n\nExamples of input: {}", given["input_examples"]);
        }
        if given["defer_loading"] != true || shows_all || loaded.contains(&tool.name) {
            ask.settings.tools.push(tool);
        }
    }
    Ok(())
}

fn read_tool_choice(body: &Value, settings: &mut Settings) -> Result<()> {
    if body["tool_choice"].is_null() {
        return Ok(());
    }
    settings.tool_choice = match (at(body, "tool_choice.type").as_str(), field(body, "tool_choice.name")?) {
        (Some("auto"), _) => ToolChoice::Auto,
        (Some("none"), _) => ToolChoice::None,
        (Some("any"), _) => ToolChoice::Required,
        (Some("tool"), Some(name)) => ToolChoice::Named(name),
        _ => {
            return Err(
                invalid("tool_choice", "isn't valid").with_hint("give the type auto, any, none, or tool with a name")
            );
        }
    };
    settings.single_call = field(body, "tool_choice.disable_parallel_tool_use")?.unwrap_or(false);
    Ok(())
}
