//! From a schema as it was given to the one that is enforced. Whatever fits the second fits the first.

use super::formats;
use super::keywords::{self, UNENFORCEABLE, WITH_NAMED_SCHEMAS, WITH_SCHEMAS};
use crate::error::{Result, excerpt};
use serde_json::{Map, Value, json};

type Keywords = Map<String, Value>;

/// Refuses, by name, a keyword that can't be enforced. A schema that lists properties is for an object with no
/// others, unless it says otherwise.
pub fn enforceable(schema: &Value) -> Result<Value> {
    let mut schema = schema.clone();
    let mut joins_objects = false;
    visit(&mut schema, "#", &mut |keywords, place| {
        keywords.retain(|word, value| !is_idle(word, value));
        joins_objects |= is_joining(keywords);
        tighten_time(keywords);
        tighten_bounds(keywords);
        check(keywords, place)
    })?;
    if !joins_objects {
        visit(&mut schema, "#", &mut |keywords, _| {
            close(keywords);
            Ok(())
        })?;
    }
    Ok(schema)
}

/// Formally any object is a schema. One without keywords is more likely an example of the answer, and would allow all.
pub fn looks_like_one(schema: &Value) -> bool {
    let is_keyword = |word: &String| keywords::is_enforced(word) || UNENFORCEABLE.contains(&word.as_str());
    match schema {
        Value::Object(keywords) => keywords.is_empty() || keywords.keys().any(is_keyword),
        other => other.is_boolean(),
    }
}

/// A schema whose references to its own parts still hold once its root is at the JSON pointer `root`.
pub fn moved_to(schema: &Value, root: &str) -> Value {
    let mut schema = schema.clone();
    let moved = visit(&mut schema, "#", &mut |keywords, _| {
        if let Some(Value::String(target)) = keywords.get_mut("$ref")
            && (target == "#" || target.starts_with("#/"))
        {
            target.insert_str(1, root);
        }
        keywords.shift_remove("$id");
        Ok(())
    });
    moved.expect("nothing is refused");
    schema
}

/// Shows `work` each schema within this one, with its place.
fn visit(schema: &mut Value, place: &str, work: &mut dyn FnMut(&mut Keywords, &str) -> Result<()>) -> Result<()> {
    let Some(keywords) = schema.as_object_mut() else { return Ok(()) };
    work(keywords, place)?;
    for (word, value) in keywords {
        let inner: Vec<(String, &mut Value)> = match value {
            Value::Object(named) if WITH_NAMED_SCHEMAS.contains(&word.as_str()) => {
                named.iter_mut().map(|(name, one)| (format!("/{}", excerpt(name, 40)), one)).collect()
            }
            _ if !WITH_SCHEMAS.contains(&word.as_str()) => Vec::new(),
            Value::Array(list) => list.iter_mut().enumerate().map(|(index, one)| (format!("/{index}"), one)).collect(),
            one => vec![(String::new(), one)],
        };
        for (step, one) in inner {
            visit(one, &format!("{place}/{word}{step}"), work)?;
        }
    }
    Ok(())
}

/// Generators of schemas write these, and they refuse nothing.
fn is_idle(word: &str, value: &Value) -> bool {
    match word {
        "uniqueItems" => *value == false,
        "propertyNames" => *value == json!({ "type": "string" }),
        "deprecated" => true,
        _ => false,
    }
}

fn check(keywords: &Keywords, place: &str) -> Result<()> {
    for word in ["const", "enum"] {
        ensure!(
            !keywords.get(word).is_some_and(has_long_integer),
            error!(Setting, "`{word}` at {place} has an integer beyond 2^53, which can't be enforced")
                .with_hint("make it a string")
        );
    }
    for word in keywords.keys().filter(|word| !keywords::is_enforced(word)) {
        ensure!(
            !UNENFORCEABLE.contains(&word.as_str()),
            error!(Setting, "`{word}` at {place} can't be enforced")
                .with_hint("leave it out, and check for it afterwards")
        );
        if let Some(keyword) = keywords::misspelt(word) {
            return Err(error!(Setting, "`{word}` at {place} is no keyword of JSON Schema")
                .with_hint(format!("did you mean `{keyword}`?")));
        }
    }
    Ok(())
}

/// llguidance alone would allow a leap second in any minute, and a leap day in any year.
fn tighten_time(keywords: &mut Keywords) {
    let format =
        keywords.get("format").and_then(Value::as_str).filter(|name| ["date", "time", "date-time"].contains(name));
    let Some(pattern) = format.and_then(formats::pattern_of) else { return };
    if !keywords.contains_key("pattern") {
        keywords.insert("pattern".into(), pattern.into());
    } else if let Value::Array(parts) = keywords.entry("allOf").or_insert(json!([])) {
        parts.push(json!({ "pattern": pattern }));
    }
}

/// llguidance holds numbers as F64. A bound that it would round moves inwards first.
fn tighten_bounds(keywords: &mut Keywords) {
    for (word, bound) in keywords.iter_mut().filter(|(_, bound)| bound.is_number() && has_long_integer(bound)) {
        match word.as_str() {
            "minimum" | "exclusiveMinimum" => *bound = bound.as_f64().map(f64::next_up).into(),
            "maximum" | "exclusiveMaximum" => *bound = bound.as_f64().map(f64::next_down).into(),
            _ => {}
        }
    }
}

fn has_long_integer(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_i128().is_some_and(|integer| integer.abs() > 1 << f64::MANTISSA_DIGITS),
        Value::Array(items) => items.iter().any(has_long_integer),
        Value::Object(fields) => fields.values().any(has_long_integer),
        _ => false,
    }
}

/// Whether one object may get its properties from several schemas, or must fit only one of several. Closing any of
/// those could refuse what another asks for, or hide that a value fits two.
fn is_joining(keywords: &Keywords) -> bool {
    let has = |word: &str| keywords.contains_key(word);
    let parts = keywords.get("allOf").and_then(Value::as_array).map_or(0, Vec::len);
    let sources = [has("properties") || has("required"), has("$ref"), has("anyOf")];
    has("oneOf") || parts + sources.into_iter().filter(|&is_there| is_there).count() > 1
}

fn close(keywords: &mut Keywords) {
    let Some(listed) = keywords.get("properties").and_then(Value::as_object) else { return };
    let mut required = keywords.get("required").and_then(Value::as_array).into_iter().flatten();
    let lists_all = required.all(|name| name.as_str().is_some_and(|name| listed.contains_key(name)));
    let speaks_of_others =
        ["additionalProperties", "patternProperties", "minProperties"].iter().any(|&word| keywords.contains_key(word));
    if lists_all && !listed.is_empty() && !speaks_of_others {
        keywords.insert("additionalProperties".into(), false.into());
    }
    if !keywords.contains_key("enum") && !keywords.contains_key("const") {
        keywords.entry("type").or_insert("object".into());
    }
}
