//! The fields that records have only under some settings, which a table must know of before its first row.

use crate::{Constraint, Settings};
use indexmap::IndexSet;
use serde_json::Value;

/// How far a schema's references and alternatives are followed.
const DEEPEST: usize = 4;

#[derive(Clone, Default)]
pub struct Extras {
    /// Of the record itself.
    pub fields: IndexSet<&'static str>,
    /// The top-level properties of the answers' schemas.
    pub answer_fields: IndexSet<String>,
}

impl Extras {
    pub fn add(&mut self, settings: &Settings) {
        match &settings.constraint {
            Some(Constraint::Schema(schema)) => self.add_properties(schema, schema, 0),
            Some(Constraint::Choices(_)) => self.fields.extend(["choice_logprobs"]),
            _ => {}
        }
        if !settings.tools.is_empty() {
            self.fields.insert("tool_calls");
        }
        if settings.logprobs.is_some() {
            self.fields.extend(["token_ids", "top_logprobs"]);
        }
    }

    fn add_properties(&mut self, root: &Value, schema: &Value, depth: usize) {
        self.answer_fields.extend(schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.clone()));
        let referred = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        let members = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|word| schema[word].as_array()).flatten();
        for part in members.chain(referred).filter(|_| depth < DEEPEST) {
            self.add_properties(root, part, depth + 1);
        }
    }
}
