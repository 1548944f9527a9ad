//! The model that a chat or a named prefix was saved with.

use super::choices::{KvType, Quant};
use crate::session::Setup;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What to open a runtime with to get a saved chat's or a prefix's model again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedModel {
    /// For [`Options::model`](crate::Options::model). A folder or a file has its whole path.
    pub name: String,
    /// For [`Options::quant`](crate::Options::quant).
    pub quant: Quant,
    /// For [`Options::kv_type`](crate::Options::kv_type).
    pub kv_type: KvType,
    /// For [`Options::context`](crate::Options::context).
    pub context: Option<usize>,
}

impl SavedModel {
    /// This model, with the default formats and context.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), quant: Quant::DEFAULT, kv_type: KvType::F16, context: None }
    }

    /// The name to show: for a path, its last part.
    pub fn short_name(&self) -> &str {
        if self.name.starts_with('/') {
            self.name.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
        } else {
            &self.name
        }
    }

    /// An imported chat may have no model, which the store spells as an empty name.
    pub(super) fn of_setup(setup: Setup) -> Option<Self> {
        let quant = setup.quant.parse().unwrap_or(Quant::DEFAULT);
        let kv_type = setup.kv_type.parse().unwrap_or(KvType::F16);
        let context = setup.context.map(|context| context as usize);
        (!setup.model.is_empty()).then_some(Self { name: setup.model, quant, kv_type, context })
    }

    pub(super) fn to_setup(&self) -> Setup {
        let context = self.context.map(|context| context.try_into().unwrap_or(u32::MAX));
        Setup { model: self.name.clone(), quant: self.quant.to_string(), kv_type: self.kv_type.to_string(), context }
    }
}

impl Serialize for SavedModel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_setup().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SavedModel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let setup = Setup::deserialize(deserializer)?;
        Ok(Self {
            name: setup.model,
            quant: setup.quant.parse().map_err(D::Error::custom)?,
            kv_type: setup.kv_type.parse().map_err(D::Error::custom)?,
            context: setup.context.map(|context| context as usize),
        })
    }
}
