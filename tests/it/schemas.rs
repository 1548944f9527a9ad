//! Random JSON Schemas, and a validator that shares no code with what enforces them.

use fastrand::Rng;
use serde_json::{Map, Value, json};

const KEYS: [&str; 8] = ["a", "name", "naïve", "größe", "日本", "two words", "x:y", "items"];
const WORDS: [&str; 7] = ["red", "re", "blå", "🙂", "a \"b\"", "two\nlines", "{x},[y]"];

/// The schema of an object, as a tool's parameters are.
pub fn random_object(rng: &mut Rng) -> Value {
    let mut schema = object(rng, 2);
    if schema.to_string().contains("#/$defs/chain") {
        let next = json!({ "anyOf": [{ "$ref": "#/$defs/chain" }, { "type": "null" }] });
        let chain = json!({ "type": "object", "properties": { "next": next }, "required": ["next"] });
        schema["$defs"] = json!({ "chain": chain });
    }
    schema
}

fn object(rng: &mut Rng, depth: usize) -> Value {
    let count = rng.usize(1..4);
    let keys = rng.choose_multiple(KEYS, count);
    let properties: Map<String, Value> = keys.iter().map(|&key| (key.into(), any(rng, depth))).collect();
    let required: Vec<&str> = keys.into_iter().filter(|_| rng.u8(..4) > 0).collect();
    let mut schema = json!({ "type": "object", "properties": properties, "required": required });
    if rng.bool() {
        schema["additionalProperties"] = false.into();
    }
    schema
}

fn any(rng: &mut Rng, depth: usize) -> Value {
    let least = rng.i64(-30..30);
    let short = rng.usize(..3);
    match rng.usize(..if depth == 0 { 11 } else { 15 }) {
        0 => json!({ "type": "boolean" }),
        1 => json!({ "type": "integer", "minimum": least, "maximum": least + rng.i64(0..500) }),
        2 => json!({ "type": "number", "minimum": least, "maximum": least + 2 }),
        3 => json!({ "type": "integer", "minimum": 1, "maximum": 99, "multipleOf": 7 }),
        4 => json!({ "type": "string", "minLength": short, "maxLength": short + 4 }),
        5 => json!({ "type": "string", "pattern": rng.choice(["^[a-cé]{2}-\\d$", "(^\\d{2}$)|(^x$)"]) }),
        6 => json!({ "type": "string", "format": rng.choice(["date", "time", "date-time", "uuid", "ipv4"]) }),
        7 => json!({ "enum": rng.choose_multiple(WORDS, 3) }),
        8 => json!({ "type": ["string", "null", "boolean"], "maxLength": 4 }),
        9 => json!({ "$ref": "#/$defs/chain" }),
        10 => json!({ "type": "string", "format": "email", "maxLength": 24 }),
        11 => json!({ "anyOf": [any(rng, depth - 1), any(rng, depth - 1)] }),
        12 | 13 => json!({ "type": "array", "items": any(rng, depth - 1), "minItems": short, "maxItems": short + 1 }),
        _ => object(rng, depth - 1),
    }
}

#[track_caller]
pub fn assert_valid(schema: &Value, text: &str) {
    let value: Value = serde_json::from_str(text).unwrap_or_else(|cause| panic!("{text}: {cause}"));
    let mut compiler = boon::Compiler::new();
    compiler.enable_format_assertions();
    compiler.add_resource("urn:schema", schema.clone()).unwrap();
    let mut schemas = boon::Schemas::new();
    let index = compiler.compile("urn:schema", &mut schemas).unwrap();
    if let Err(fault) = schemas.validate(&value, index) {
        panic!("{text} under {schema}: {fault}");
    }
}
