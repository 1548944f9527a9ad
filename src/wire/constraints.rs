//! Constraints under the names that llama.cpp's server and vLLM have for them.

use super::fields::{at, field, invalid};
use crate::{Constraint, Result};
use serde_json::{Value, json};

type Read = fn(&Value, &'static str) -> Result<Option<Constraint>>;

const FIELDS: [(&str, Read); 11] = [
    ("json_schema", schema),
    ("guided_json", schema),
    ("structured_outputs.json", schema),
    ("structured_outputs.json_object", any_object),
    ("guided_regex", regex),
    ("structured_outputs.regex", regex),
    ("grammar", grammar),
    ("guided_grammar", grammar),
    ("structured_outputs.grammar", grammar),
    ("guided_choice", choices),
    ("structured_outputs.choice", choices),
];

/// The one constraint that `body` has, which may be the `own` that its dialect has read.
pub fn read(body: &Value, own: Option<Constraint>) -> Result<Option<Constraint>> {
    let mut found = own;
    for (name, read) in FIELDS.into_iter().filter(|(name, _)| !at(body, name).is_null() && at(body, name) != "") {
        let Some(constraint) = read(body, name)? else { continue };
        ensure!(
            found.replace(constraint).is_none(),
            invalid(name, "can't go with another constraint").with_hint("leave one out")
        );
    }
    Ok(found)
}

pub fn json_object() -> Constraint {
    Constraint::Schema(json!({ "type": "object" }))
}

/// It may be written out as a string.
fn schema(body: &Value, name: &'static str) -> Result<Option<Constraint>> {
    let given = at(body, name);
    let schema = given.as_str().map_or_else(|| Ok(given.clone()), serde_json::from_str);
    Ok(Some(Constraint::Schema(schema.map_err(|cause| invalid(name, format!("isn't JSON ({cause})")))?)))
}

fn any_object(body: &Value, name: &'static str) -> Result<Option<Constraint>> {
    Ok((field(body, name)? == Some(true)).then(json_object))
}

fn regex(body: &Value, name: &'static str) -> Result<Option<Constraint>> {
    Ok(field(body, name)?.map(Constraint::Regex))
}

fn grammar(body: &Value, name: &'static str) -> Result<Option<Constraint>> {
    Ok(field(body, name)?.map(Constraint::Grammar))
}

fn choices(body: &Value, name: &'static str) -> Result<Option<Constraint>> {
    Ok(field(body, name)?.map(Constraint::Choices))
}
