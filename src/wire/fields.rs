//! Reading one field of a request, with errors that name it. A field that is `null` counts as absent.

use crate::error::excerpt;
use crate::{Error, Result, Setting};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A name may have dots, as `reasoning.effort` does.
pub fn at<'a>(body: &'a Value, name: &str) -> &'a Value {
    name.split('.').fold(body, |value, key| &value[key])
}

/// Many clients write every number as a float, so a whole one is also an integer.
pub fn field<T: DeserializeOwned>(body: &Value, name: &'static str) -> Result<Option<T>> {
    let given = at(body, name);
    Option::deserialize(as_integer(given).as_ref().unwrap_or(given)).map_err(|cause| {
        let fault =
            cause.to_string().replace("usize", "a count").replace("i64", "an integer").replace("f32", "a number");
        invalid(name, format!("isn't valid: {}", excerpt(&fault, 160)))
    })
}

fn as_integer(value: &Value) -> Option<Value> {
    let float = value.as_f64().filter(|_| value.is_f64())?;
    (float as i64 as f64 == float).then(|| (float as i64).into())
}

/// The first that is there of several names for one thing.
pub fn first_given(body: &Value, names: &[&'static str]) -> Option<&'static str> {
    names.iter().copied().find(|name| !at(body, name).is_null())
}

/// A count, of which -1 and -2 mean that there is no limit.
pub fn limit(body: &Value, name: &'static str) -> Result<Option<usize>> {
    if matches!(at(body, name).as_f64(), Some(-1.0 | -2.0)) { Ok(None) } else { field(body, name) }
}

/// An error that begins with a field's name.
pub fn invalid(name: &'static str, fault: impl Into<String>) -> Error {
    Error::invalid(Setting::Field(name), fault.into())
}

/// For a part of a message that is no text.
pub fn not_text(kind: &Value) -> Error {
    error!(Request, "content of the type {} isn't supported", excerpt(&kind.to_string(), 40))
        .with_hint("send text only, since retake reads no images, audio or files")
}
