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

pub fn field<T: DeserializeOwned>(body: &Value, name: &'static str) -> Result<Option<T>> {
    Option::deserialize(at(body, name))
        .map_err(|cause| invalid(name, format!("isn't valid: {}", excerpt(&cause.to_string(), 160))))
}

/// The first that is there of several names for one thing.
pub fn first_given(body: &Value, names: &[&'static str]) -> Option<&'static str> {
    names.iter().copied().find(|name| !at(body, name).is_null())
}

/// A count, of which -1 and -2 mean that there is no limit.
pub fn limit(body: &Value, name: &'static str) -> Result<Option<usize>> {
    if matches!(at(body, name).as_i64(), Some(-1 | -2)) { Ok(None) } else { field(body, name) }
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
