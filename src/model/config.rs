//! Typed, range-checked access to a configuration in JSON. A null counts as absent.

use crate::error::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Far above any real model's sizes, and small enough that their products can't overflow.
const LARGEST_SIZE: usize = 1 << 24;
/// How much of a value an error quotes.
const SHOWN_CHARS: usize = 80;

#[derive(Clone, Debug, Default)]
pub struct Config(pub Map<String, Value>);

impl Config {
    /// Unwraps a multimodal model's configuration. The wrapper's settings fill the text model's gaps.
    pub fn text_part(mut whole: Config) -> Self {
        match whole.0.remove("text_config") {
            Some(Value::Object(text)) => Self(text).with_defaults(whole.0),
            _ => whole,
        }
    }

    pub fn with_defaults(mut self, defaults: Map<String, Value>) -> Self {
        for (key, value) in defaults {
            self.0.entry(key).or_insert(value);
        }
        self
    }

    /// The same, for defaults that our source holds as JSON.
    pub fn with_json_defaults(self, defaults: &'static str) -> Self {
        self.with_defaults(serde_json::from_str(defaults).expect("the defaults are valid"))
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(value) => T::deserialize(value).map(Some).map_err(|_| self.unsupported(key)),
        }
    }

    pub fn need<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?
            .ok_or_else(|| error!(Model, "the model's configuration lacks `{key}`").with_hint("get the model again"))
    }

    /// Of a setting's spellings, the first that is used, or else the last.
    pub fn first_present<'k>(&self, [first, last]: [&'k str; 2]) -> &'k str {
        if self.0.get(first).is_some_and(|value| !value.is_null()) { first } else { last }
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.get(key)?.unwrap_or(false))
    }

    pub fn section(&self, key: &str) -> Result<Option<Self>> {
        Ok(self.get(key)?.map(Self))
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        let size = self.need(key)?;
        ensure!((1..=LARGEST_SIZE).contains(&size), self.unsupported(key));
        Ok(size)
    }

    /// A size, where 0 counts as absent.
    pub fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        match self.get::<usize>(key)? {
            None | Some(0) => Ok(None),
            Some(_) => self.size(key).map(Some),
        }
    }

    pub fn positive(&self, key: &str) -> Result<f32> {
        let value: f32 = self.need(key)?;
        ensure!(value.is_normal() && value > 0.0, self.unsupported(key));
        Ok(value)
    }

    pub fn optional_positive(&self, key: &str) -> Result<Option<f32>> {
        match self.get::<f32>(key)? {
            None => Ok(None),
            Some(_) => self.positive(key).map(Some),
        }
    }

    /// A positive number, where 0 counts as absent.
    pub fn optional_nonzero(&self, key: &str) -> Result<Option<f32>> {
        if self.get(key)? == Some(0.0) { Ok(None) } else { self.optional_positive(key) }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn unsupported(&self, key: &str) -> Error {
        let shown = self.shown(key);
        error!(Model, "the model's setting `{key}` = {shown} isn't supported")
            .with_hint("choose another model (see docs/models.md)")
    }

    /// The start of a value, for an error.
    pub fn shown(&self, key: &str) -> String {
        self.0.get(key).unwrap_or(&Value::Null).to_string().chars().take(SHOWN_CHARS).collect()
    }

    pub fn to_json(&self) -> String {
        Value::Object(self.0.clone()).to_string()
    }
}
