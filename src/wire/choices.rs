//! A list of choices as people type one.

use crate::{Constraint, Result};
use serde_json::Value;

/// A JSON list, or else texts between commas.
pub fn typed(text: &str) -> Result<Constraint> {
    match serde_json::from_str(text) {
        Ok(Value::Array(list)) => listed(&list),
        _ if text.trim_start().starts_with(['[', '{']) => {
            Err(error!(Setting, "it isn't a list").with_hint(r#"write yes,no or ["yes", "no"]"#))
        }
        _ => Ok(Constraint::Choices(text.split(',').map(|choice| choice.trim().into()).collect())),
    }
}

fn listed(list: &[Value]) -> Result<Constraint> {
    let choice = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(error!(Setting, "each choice must be text").with_hint(r#"write ["yes", "no"]"#)),
    };
    list.iter().map(choice).collect::<Result<_>>().map(Constraint::Choices)
}
