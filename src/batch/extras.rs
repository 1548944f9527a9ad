//! The fields that records have only under some settings, which a table must know of before its first row.

use crate::{Constraint, Settings};
use indexmap::IndexSet;
use serde_json::Value;
use std::collections::HashSet;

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
            Some(Constraint::Schema(schema)) => self.add_properties(schema),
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

    /// Of the schema itself, its alternatives, and whatever those refer to.
    fn add_properties(&mut self, root: &Value) {
        let mut pending = vec![root];
        let mut followed = HashSet::new();
        while let Some(schema) = pending.pop() {
            let properties = schema["properties"].as_object().into_iter().flatten();
            self.answer_fields.extend(properties.map(|(name, _)| name.clone()));
            let target = schema["$ref"].as_str().filter(|&target| followed.insert(target));
            pending.extend(target.and_then(|target| root.pointer(target.strip_prefix('#')?)));
            let members = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|word| schema[word].as_array()).flatten();
            pending.extend(members.rev());
        }
    }
}
