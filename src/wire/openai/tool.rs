//! Tools, calls and formats of answers in OpenAI's shapes. [`Tool`] serializes so too.

use crate::error::excerpt;
use crate::wire::constraints;
use crate::wire::fields::{at, field, invalid};
use crate::{Constraint, Error, Result, Setting, Settings, Tool, ToolCall, ToolChoice};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use std::collections::HashSet;

/// The fields of a request that [`read_guidance`] reads.
pub const GUIDANCE_FIELDS: [&str; 4] = ["tools", "tool_choice", "parallel_tool_calls", "response_format"];
/// Anthropic's tools and MCP's differ from a bare function only in this name.
const PARAMETERS: [&str; 3] = ["parameters", "input_schema", "inputSchema"];
const SHAPE: &str = r#"give [{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}]"#;

/// A list, or an object that has one as `tools`.
pub fn tools(given: &Value) -> Result<Vec<Tool>> {
    let list = given.get("tools").unwrap_or(given).as_array();
    let list = list.ok_or_else(|| error!(Setting, "it isn't a list of tools").with_hint(SHAPE))?;
    list.iter().zip(1..).map(|(one, number)| tool(one).map_err(|cause| numbered(number, cause))).collect()
}

pub fn numbered(number: usize, cause: Error) -> Error {
    cause.within(format_args!("in tool {number}, "))
}

fn tool(given: &Value) -> Result<Tool> {
    ensure!(
        given["type"].is_null() || given["type"] == "function",
        error!(Setting, "the type {} isn't supported", excerpt(&given["type"].to_string(), 40)).with_hint(SHAPE)
    );
    function(given.get("function").unwrap_or(given))
}

/// A tool's name, description and schema, whatever its type.
pub fn function(function: &Value) -> Result<Tool> {
    let name = function["name"].as_str().ok_or_else(|| error!(Setting, "there is no `name`").with_hint(SHAPE))?;
    let description = &function["description"];
    ensure!(description.is_null() || description.is_string(), error!(Setting, "`description` must be text"));
    let parameters = PARAMETERS.iter().map(|name| &function[name]).find(|schema| !schema.is_null());
    let mut fields = function.as_object().into_iter().flatten();
    if let (None, Some((other, _))) = (parameters, fields.find(|(_, value)| value.get("properties").is_some())) {
        return Err(error!(Setting, "the schema is named `{other}`").with_hint("name it `parameters`"));
    }
    let parameters = parameters.filter(|&schema| *schema != json!({})).cloned();
    let parameters = parameters.unwrap_or_else(|| json!({ "type": "object", "properties": {} }));
    Ok(Tool::new(name, description.as_str().unwrap_or_default(), parameters))
}

fn tool_choice(given: &Value) -> Result<ToolChoice> {
    full_name(given)
        .map(ToolChoice::Named)
        .or_else(|| given.as_str().map(|word| word.trim().into()))
        .ok_or_else(|| invalid("tool_choice", "isn't valid").with_hint("give auto, none, required or a tool's name"))
}

/// A schema, from within any wrapper of `response_format`'s. As a schema, the wrapper would allow anything.
pub fn schema(given: &Value) -> Constraint {
    let inner = given.get("json_schema").unwrap_or(given);
    let is_wrapper = inner.get("properties").is_none() && inner["schema"].is_object();
    Constraint::Schema(if is_wrapper { &inner["schema"] } else { inner }.clone())
}

/// Sets what `body` says of tools and of the answer's format.
pub fn read_guidance(body: &Value, settings: &mut Settings) -> Result<()> {
    if !body["tools"].is_null() {
        settings.tools = tools(&body["tools"]).map_err(|cause| cause.blaming(Setting::Field("tools")))?;
    }
    read_tool_choice(body, settings)?;
    read_format(body, "response_format", settings)
}

/// A choice may also allow only some of the tools, which are then all that the model is shown.
pub fn read_tool_choice(body: &Value, settings: &mut Settings) -> Result<()> {
    let given = &body["tool_choice"];
    if given["type"] == "allowed_tools" {
        let allowed = given.get("allowed_tools").unwrap_or(given);
        let names: HashSet<String> = allowed["tools"].as_array().into_iter().flatten().filter_map(full_name).collect();
        settings.tools.retain(|tool| names.contains(&tool.name));
        settings.tool_choice = tool_choice(&allowed["mode"])?;
    } else if !given.is_null() {
        settings.tool_choice = tool_choice(given)?;
    }
    if let Some(are_allowed) = field::<bool>(body, "parallel_tool_calls")? {
        settings.single_call = !are_allowed;
    }
    Ok(())
}

/// The name of a function as the model knows it, after that of any namespace.
pub fn full_name(given: &Value) -> Option<String> {
    let name = given.get("function").unwrap_or(given)["name"].as_str()?;
    Some(given["namespace"].as_str().map_or_else(|| name.into(), |namespace| format!("{namespace}.{name}")))
}

/// `name` is the field that has OpenAI's own format.
pub fn read_format(body: &Value, name: &'static str, settings: &mut Settings) -> Result<()> {
    let format = at(body, name);
    let own = match format["type"].as_str().or(format.as_str()) {
        None if format.is_null() => None,
        Some("text") => {
            settings.constraint = None;
            None
        }
        Some("json_object") if format["schema"].is_null() => Some(constraints::json_object()),
        Some("json_object" | "json_schema") => {
            let inner = format.get("json_schema").unwrap_or(format);
            ensure!(!inner["schema"].is_null() || inner != format, invalid(name, "has no `schema`"));
            Some(schema(format))
        }
        _ => return Err(invalid(name, "needs the type text, json_object or json_schema")),
    };
    settings.constraint = constraints::read(body, own)?.or(settings.constraint.take());
    Ok(())
}

/// One of a message's `tool_calls`, as OpenAI has it or as a reply of ours does.
pub fn call(given: &Value, number: usize) -> Result<ToolCall> {
    let function = given.get("function").unwrap_or(given);
    let name = function["name"].as_str().ok_or_else(|| error!(Request, "call {number} has no `name`"))?;
    let arguments = match &function["arguments"] {
        Value::Null => "{}".into(),
        Value::String(text) if text.trim().is_empty() => "{}".into(),
        Value::String(text) => text.clone(),
        object => object.to_string(),
    };
    let call = ToolCall::new(given["id"].as_str().unwrap_or_default(), name, arguments);
    ensure!(call.has_json_arguments(), error!(Request, "the arguments of call {number} aren't a JSON object"));
    Ok(call)
}

/// Whether a call's arguments are only the beginning of some JSON.
#[cfg(feature = "serve")]
pub fn is_cut(arguments: &Value) -> bool {
    let ends_early = |text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_err_and(|cause| cause.is_eof());
    arguments.as_str().is_some_and(|text| !text.trim().is_empty() && ends_early(text))
}

pub fn write_calls<S: Serializer>(calls: &[ToolCall], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(calls.iter().map(call_to_json))
}

pub fn call_to_json(ToolCall { id, name, arguments }: &ToolCall) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
}

impl Serialize for Tool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let function = json!({ "name": self.name, "description": self.description, "parameters": self.parameters });
        json!({ "type": "function", "function": function }).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        tool(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
