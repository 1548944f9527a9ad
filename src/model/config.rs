//! Typed, range-checked access to a configuration in JSON. A null counts as absent.

use crate::error::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Far above any real model's sizes, and small enough that their products can't overflow.
const LARGEST_SIZE: usize = 1 << 24;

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

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.0.get(key).filter(|value| !value.is_null());
        value.map(|value| T::deserialize(value).map_err(|_| self.unsupported(key))).transpose()
    }

    pub fn need<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?
            .ok_or_else(|| error!(Model, "the model's configuration lacks `{key}`").with_hint("get the model again"))
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.get(key)?.unwrap_or(false))
    }

    pub fn section(&self, key: &str) -> Result<Option<Self>> {
        Ok(self.get(key)?.map(Self))
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        Some(self.need(key)?).filter(|size| (1..=LARGEST_SIZE).contains(size)).ok_or_else(|| self.unsupported(key))
    }

    /// A size, where 0 counts as absent.
    pub fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        self.get::<usize>(key)?.filter(|&size| size > 0).map(|_| self.size(key)).transpose()
    }

    pub fn positive(&self, key: &str) -> Result<f32> {
        Some(self.need::<f32>(key)?)
            .filter(|value| value.is_normal() && *value > 0.0)
            .ok_or_else(|| self.unsupported(key))
    }

    pub fn optional_positive(&self, key: &str) -> Result<Option<f32>> {
        self.get::<f32>(key)?.map(|_| self.positive(key)).transpose()
    }

    pub fn unsupported(&self, key: &str) -> Error {
        let value: String = self.0.get(key).unwrap_or(&Value::Null).to_string().chars().take(80).collect();
        error!(Model, "the model's setting `{key}` = {value} isn't supported")
            .with_hint("choose another model (see docs/models.md)")
    }

    pub fn to_json(&self) -> String {
        Value::Object(self.0.clone()).to_string()
    }
}
