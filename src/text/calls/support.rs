//! What a template does with tools, calls and results, and making up for whatever it leaves out.

use super::format::{DESCRIBED, Format};
use crate::error::{Error, Result, Setting};
use crate::message::{Message, Role};
use crate::text::template::{self, PROBING, Rendering, Template};
use crate::tool::{Tool, ToolCall};
use serde_json::json;

/// It is found by rendering conversations, since a template's text says little.
pub struct ToolSupport {
    pub format: &'static Format,
    /// Whether the template shows the model its tools, and has a format that we know.
    is_native: bool,
    writes_calls: bool,
    /// Whether it writes all of a message's calls.
    writes_several_calls: bool,
    writes_results: bool,
    takes_system: bool,
}

const PROBE_IDS: [&str; 2] = ["quixotic1", "quixotic2"];
const PROBE_TEXT: &str = "Quixotic zebras";

impl ToolSupport {
    pub fn of(template: &Template) -> Self {
        let parameters = json!({ "type": "object", "properties": { "zebras": { "type": "integer" } } });
        let tools = [Tool::new("count", PROBE_TEXT, parameters)];
        let render = |messages: &[Message]| template.render_with_tools(messages, &tools, PROBING).unwrap_or_default();
        let one_call = render(&probe(&PROBE_IDS[..1]));
        let writes_calls = one_call.contains("700");
        let format = Format::shown_in(&one_call)
            .filter(|format| one_call.contains(PROBE_TEXT) && (writes_calls || format.can_be_written()));
        let is_native = format.is_some();
        let with_system = template.render(&Message::prompt(Some(PROBE_TEXT), "a"), PROBING);
        Self {
            format: format.unwrap_or(&DESCRIBED),
            is_native,
            writes_calls: is_native && writes_calls,
            writes_several_calls: render(&probe(&PROBE_IDS)).contains("701"),
            writes_results: is_native && one_call.contains("striped"),
            takes_system: with_system.is_ok_and(|prompt| prompt.contains(PROBE_TEXT)),
        }
    }

    /// The prompt for a reply to `messages`. They and the tools are escaped already.
    pub fn render(
        &self,
        template: &Template,
        mut messages: Vec<Message>,
        tools: &[Tool],
        rendering: Rendering,
    ) -> Result<String> {
        put_results_in_order(&mut messages);
        if self.format.has_ids() {
            shorten_ids(&mut messages);
        }
        if !self.writes_calls {
            self.write_calls_as_text(&mut messages);
        } else if !self.writes_several_calls {
            messages = with_one_call_each(messages);
        }
        if !self.writes_results {
            messages = with_results_from_the_user(messages);
        }
        if self.is_native {
            return render_natively(template, &messages, tools, rendering);
        }
        if !tools.is_empty() {
            self.describe(&template::tools_as_json(tools)?, &mut messages);
        }
        template.render(&messages, rendering)
    }

    fn write_calls_as_text(&self, messages: &mut [Message]) {
        for message in messages.iter_mut().filter(|message| !message.tool_calls.is_empty()) {
            let calls = std::mem::take(&mut message.tool_calls);
            if !message.content.is_empty() {
                message.content.push('\n');
            }
            message.content += &self.format.write(calls.iter().map(|call| (&call.name[..], &call.arguments[..])));
        }
    }

    /// The description follows any system prompt, so that the K/V of that is shared with requests that have no tools.
    fn describe(&self, tools: &str, messages: &mut Vec<Message>) {
        let description = description_of(tools);
        match messages.first_mut() {
            Some(first) if first.role == Role::System => first.content += &format!("\n\n{description}"),
            Some(first) if !self.takes_system => first.content.insert_str(0, &format!("{description}\n\n")),
            _ => messages.insert(0, Message::new(Role::System, description)),
        }
    }
}

/// A template that knows tools may still leave them out, as SmolLM3's does after `/system_override`.
fn render_natively(template: &Template, messages: &[Message], tools: &[Tool], rendering: Rendering) -> Result<String> {
    let prompt = template.render_with_tools(messages, tools, rendering)?;
    ensure!(
        tools.is_empty() || !template.render(messages, rendering).is_ok_and(|without| without == prompt),
        Error::invalid(
            Setting::Tools,
            "wouldn't reach the model, since its template leaves them out of this conversation"
        )
        .with_hint("change the system prompt, or add a user's message")
    );
    Ok(prompt)
}

/// `docs/tools.md` quotes this. Replies depend on it, so it stays as it is.
fn description_of(tools: &str) -> String {
    format!(
        "You can call functions. These are the tools that you have:\n<tools>{tools}</tools>\n\n\
         When a function helps with the request, reply with only the calls, in this format:\n\
         <tool_call>[{{\"name\": \"function_name\", \"arguments\": {{\"argument_name\": \"value\"}}}}]</tool_call>\n\
         Each result comes back between <tool_response> and </tool_response>. Then answer in plain words."
    )
}

/// A question, a call for each id with the argument 700, 701 and so on, and their results.
fn probe(ids: &[&str]) -> Vec<Message> {
    let call = |(id, zebras): (&&str, u32)| ToolCall::new(*id, "count", format!(r#"{{"zebras": {zebras}}}"#));
    let calling =
        Message { tool_calls: ids.iter().zip(700..).map(call).collect(), ..Message::new(Role::Assistant, "") };
    let results = ids.iter().map(|&id| Message::tool_result(id, "striped"));
    [Message::user("a"), calling].into_iter().chain(results).collect()
}

/// Most templates print no ids, so only a result's place tells the model whose it is.
fn put_results_in_order(messages: &mut [Message]) {
    for group in messages.chunk_by_mut(|_, next| next.role == Role::Tool) {
        if let [calling, results @ ..] = group {
            results.sort_by_key(|result| {
                calling.tool_calls.iter().position(|call| result.answers(call)).unwrap_or(usize::MAX)
            });
        }
    }
}

fn shorten_ids(messages: &mut [Message]) {
    for message in messages {
        let ids = message.tool_calls.iter_mut().map(|call| &mut call.id).chain(&mut message.tool_call_id);
        for id in ids.filter(|id| id.len() != 9 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
            *id = ToolCall::id_from(blake3::hash(id.as_bytes()));
        }
    }
}

/// Each call in a message of its own, followed by its result.
fn with_one_call_each(messages: Vec<Message>) -> Vec<Message> {
    let mut split = Vec::new();
    for group in messages.chunk_by(|_, next| next.role == Role::Tool) {
        let (calling, mut results) = group.split_first().expect("no group is empty");
        let mut next = Some(calling.clone());
        for call in &calling.tool_calls {
            let message = next.take().unwrap_or_else(|| Message::new(Role::Assistant, ""));
            split.push(Message { tool_calls: vec![call.clone()], ..message });
            let is_another_calls =
                |result: &Message| !result.answers(call) && calling.tool_calls.iter().any(|any| result.answers(any));
            if results.first().is_some_and(|result| !is_another_calls(result)) {
                split.extend(results.split_off_first().cloned());
            }
        }
        split.extend(next);
        split.extend_from_slice(results);
    }
    split
}

/// Results that follow each other share a message, with any question after them, since roles may have to alternate.
fn with_results_from_the_user(messages: Vec<Message>) -> Vec<Message> {
    let mut merged: Vec<Message> = Vec::new();
    let mut follows_a_result = false;
    for mut message in messages {
        let is_result = message.role == Role::Tool;
        if is_result {
            message = Message::user(format!("<tool_response>\n{}\n</tool_response>", message.content));
        }
        match merged.last_mut() {
            Some(last) if follows_a_result && message.role == Role::User => {
                last.content += &format!("\n{}", message.content);
            }
            _ => merged.push(message),
        }
        follows_a_result = is_result;
    }
    merged
}
