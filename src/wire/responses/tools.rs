//! The Responses API's tools. To the model, each is a function with one name.

use crate::wire::exchange::Ask;
use crate::wire::fields::invalid;
use crate::wire::openai::tool;
use crate::{Result, Setting, Tool};
use serde_json::{Value, json};
use std::collections::HashMap;

/// Each of its tools has a copy, and no tool's name may be longer.
const LONGEST_NAMESPACE_BYTES: usize = 128;

/// What the client knows each tool as, by the name that the model has for it.
#[derive(Default)]
pub struct Origins(HashMap<String, Origin>);

#[derive(Clone)]
pub struct Origin {
    pub namespace: Option<String>,
    pub name: String,
    pub is_custom: bool,
}

impl Origins {
    /// Adds a list of tools to what is asked.
    pub fn read(&mut self, list: &Value, ask: &mut Ask) -> Result<()> {
        ensure!(list.is_null() || list.is_array(), invalid("tools", "must be a list"));
        for (given, number) in list.as_array().into_iter().flatten().zip(1..) {
            let in_tools = |cause| tool::numbered(number, cause).blaming(Setting::Tools);
            if given["type"] != "namespace" {
                self.add(given, None, ask).map_err(in_tools)?;
                continue;
            }
            let first = ask.settings.tools.len();
            for member in given["tools"].as_array().into_iter().flatten() {
                self.add(member, given["name"].as_str(), ask).map_err(in_tools)?;
            }
            // The namespace's own description is said once, with its first tool.
            let about = given["description"].as_str().filter(|about| !about.is_empty());
            if let Some((tool, about)) = ask.settings.tools.get_mut(first).zip(about) {
                tool.description.insert_str(0, &format!("{about}\n\n"));
            }
        }
        Ok(())
    }

    pub fn of(&self, name: &str) -> &Origin {
        self.0.get(name).expect("a model calls only the tools that it has")
    }

    fn add(&mut self, given: &Value, namespace: Option<&str>, ask: &mut Ask) -> Result<()> {
        let is_custom = given["type"] == "custom";
        let mut tool = match given["type"].as_str() {
            None | Some("function") => tool::function(given.get("function").unwrap_or(given))?,
            Some("custom") => custom(given)?,
            Some(_) => {
                ask.leave_out_tool(&given["type"]);
                return Ok(());
            }
        };
        let origin = Origin { namespace: namespace.map(Into::into), name: tool.name.clone(), is_custom };
        if let Some(namespace) = namespace {
            ensure!(namespace.len() <= LONGEST_NAMESPACE_BYTES, error!(Setting, "the namespace's name is too long"));
            tool.name.insert_str(0, &format!("{namespace}."));
        }
        self.0.insert(tool.name.clone(), origin);
        ask.settings.tools.push(tool);
        Ok(())
    }
}

/// Its one argument is plain text.
fn custom(given: &Value) -> Result<Tool> {
    let mut tool = tool::function(&json!({ "name": given["name"], "description": given["description"] }))?;
    let mut input = json!({ "type": "string" });
    let format = &given["format"];
    match (format["syntax"].as_str(), format["definition"].as_str()) {
        _ if format.is_null() || format["type"] == "text" => {}
        (Some("regex"), Some(pattern)) => input["pattern"] = format!("^({pattern})$").into(),
        (Some("lark"), Some(grammar)) => {
            tool.description += &format!("\n\nThe input must fit this grammar:\n{grammar}");
            tool.input_grammar = Some(grammar.into());
        }
        _ => {
            return Err(error!(Setting, "its `format` isn't supported")
                .with_hint("give the type text, or a `definition` with the `syntax` lark or regex"));
        }
    }
    tool.parameters = json!({ "type": "object", "properties": { Tool::INPUT: input }, "required": [Tool::INPUT] });
    Ok(tool)
}
