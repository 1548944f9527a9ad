//! Reading one field of a request, with errors that name it.

use crate::error::excerpt;
use crate::{Error, Result, Setting};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A field that is `null` counts as absent.
pub fn field<T: DeserializeOwned>(body: &Value, name: &'static str) -> Result<Option<T>> {
    Option::deserialize(&body[name])
        .map_err(|cause| invalid(name, format!("isn't valid: {}", excerpt(&cause.to_string(), 160))))
}

/// An error that begins with a field's name.
pub fn invalid(name: &'static str, fault: impl Into<String>) -> Error {
    Error::invalid(Setting::Field(name), fault.into())
}
