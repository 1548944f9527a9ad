//! A schema as a list of plain ones, each for one sort of value. Formats of calls that aren't JSON need that.

use super::{formats, keywords};
use crate::error::{Error, Result};
use serde_json::{Map, Value};

/// How many schemas one may unfold into.
const MOST_STEPS: usize = 20_000;

type Keywords = Map<String, Value>;

/// A sort of JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// A schema with one `type` or a `const`, and neither `$ref`, `enum` nor any `...Of` at its top.
pub struct Variant {
    pub kind: Kind,
    pub keywords: Keywords,
}

impl Kind {
    const NAMED: [(&str, Self); 6] = [
        ("null", Self::Null),
        ("boolean", Self::Boolean),
        ("number", Self::Number),
        ("string", Self::String),
        ("array", Self::Array),
        ("object", Self::Object),
    ];

    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }
}

impl Variant {
    pub fn get(&self, word: &str) -> Option<&Value> {
        self.keywords.get(word)
    }

    pub fn count(&self, word: &str) -> Option<u64> {
        self.get(word)?.as_u64()
    }

    /// The schema of an object's property of this name, listed or not.
    pub fn property(&self, name: &str) -> &Value {
        self.get("properties").and_then(|listed| listed.get(name)).unwrap_or(self.other_properties())
    }

    pub fn other_properties(&self) -> &Value {
        self.get("additionalProperties").unwrap_or(&Value::Bool(true))
    }
}

/// `schema` is `root` or a part of it. The members of a `oneOf` must be known to exclude each other.
pub fn variants(root: &Value, schema: &Value) -> Result<Vec<Variant>> {
    let mut pending: Vec<Keywords> = joined(Keywords::new(), schema)?.into_iter().collect();
    let mut found = Vec::new();
    for _ in 0..MOST_STEPS {
        let Some(mut keywords) = pending.pop() else { return Ok(found) };
        if let Some(reference) = keywords.shift_remove("$ref") {
            let target = reference.as_str().and_then(|text| root.pointer(text.strip_prefix('#')?));
            pending.extend(joined(keywords, target.ok_or_else(|| not_in_this_format("$ref"))?)?);
        } else if let Some(Value::Array(parts)) = keywords.shift_remove("allOf") {
            let mut all = Some(keywords);
            for part in &parts {
                all = all.map(|all| joined(all, part)).transpose()?.flatten();
            }
            pending.extend(all);
        } else if let Some(Value::Array(members)) =
            keywords.shift_remove("anyOf").or_else(|| keywords.shift_remove("oneOf"))
        {
            for member in members.iter().rev() {
                pending.extend(joined(keywords.clone(), member)?);
            }
        } else {
            found.extend(by_kind(keywords));
        }
    }
    Err(error!(Setting, "it has too many alternatives").with_hint("simplify it"))
}

/// The sorts of value that a tool's argument of this name may have.
pub fn kinds_of_parameter(parameters: &Value, name: &str) -> Vec<Kind> {
    let objects = variants(parameters, parameters).unwrap_or_default();
    let of_one = |object: &Variant| variants(parameters, object.property(name)).unwrap_or_default();
    objects.iter().filter(|object| object.kind == Kind::Object).flat_map(of_one).map(|variant| variant.kind).collect()
}

pub fn not_in_this_format(word: &str) -> Error {
    error!(Setting, "this `{word}` can't be enforced in the model's format of calls").with_hint("leave it out")
}

/// The keywords of both. There are none if `other` allows nothing.
fn joined(mut own: Keywords, other: &Value) -> Result<Option<Keywords>> {
    let Some(other) = other.as_object() else { return Ok((*other != false).then_some(own)) };
    // It applies to whatever its own schema doesn't list.
    let limits_the_others =
        |one: &Keywords, other: &Keywords| one.contains_key("additionalProperties") && other.contains_key("properties");
    ensure!(
        !limits_the_others(&own, other) && !limits_the_others(other, &own),
        not_in_this_format("additionalProperties")
    );
    let own_format = own.get("format").and_then(Value::as_str).and_then(formats::pattern_of);
    for (word, value) in other.iter().filter(|(word, _)| keywords::is_enforced(word)) {
        match (own.get_mut(word), value) {
            (None, _) => {
                own.insert(word.clone(), value.clone());
            }
            (Some(known), _) if known == value => {}
            // The format itself is kept, and is enforced by this very pattern.
            (Some(_), Value::String(pattern)) if word == "pattern" && own_format.as_ref() == Some(pattern) => {}
            (Some(Value::Array(known)), Value::Array(names)) if word == "required" => known.extend(names.clone()),
            (Some(Value::Object(known)), Value::Object(listed))
                if word == "properties" && listed.keys().all(|name| !known.contains_key(name)) =>
            {
                known.extend(listed.clone());
            }
            _ => return Err(not_in_this_format(word)),
        }
    }
    Ok(Some(own))
}

fn by_kind(mut keywords: Keywords) -> Vec<Variant> {
    let types: Vec<Value> = match keywords.shift_remove("type") {
        Some(Value::Array(types)) => types,
        Some(one) => vec![one],
        None => Kind::NAMED.map(|(name, _)| name.into()).into(),
    };
    let constants = match (keywords.shift_remove("const"), keywords.shift_remove("enum")) {
        (Some(one), _) => Some(vec![one]),
        (None, Some(Value::Array(list))) => Some(list),
        (None, _) => None,
    };
    let mut found = Vec::new();
    for name in types {
        let kind = Kind::NAMED.iter().find(|(known, _)| name == *known).map_or(Kind::Number, |&(_, kind)| kind);
        keywords.insert("type".into(), name);
        let Some(constants) = &constants else {
            found.push(Variant { kind, keywords: keywords.clone() });
            continue;
        };
        for constant in constants.iter().filter(|constant| Kind::of(constant) == kind) {
            let mut keywords = keywords.clone();
            keywords.insert("const".into(), constant.clone());
            found.push(Variant { kind, keywords });
        }
    }
    found
}
