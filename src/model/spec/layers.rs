//! How a model's layers differ from each other: their types, which are rotated, and their own settings.

use crate::error::Result;
use crate::model::config::Config;
use crate::model::families::{Family, Layers};

pub const MOST_LAYERS: usize = 1024;

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
pub enum LayerType {
    #[serde(rename = "full_attention")]
    Full,
    #[serde(rename = "sliding_attention")]
    Sliding,
    #[serde(rename = "linear_attention")]
    Recurrent,
}

pub fn layer_types(config: &Config, family: &Family) -> Result<Vec<LayerType>> {
    let count = config.size("num_hidden_layers")?;
    ensure!(count <= MOST_LAYERS, config.unsupported("num_hidden_layers"));
    let rule = Rule::new(config, family)?;
    let mut types: Vec<LayerType> = match config.get("layer_types")? {
        Some(listed) => listed,
        None => (0..count).map(|index| rule.layer_type(index)).collect::<Result<_>>()?,
    };
    let recurrent = types.iter().filter(|&&kind| kind == LayerType::Recurrent).count();
    let most_recurrent = if family.layers == Layers::MostRecur { count - 1 } else { 0 };
    ensure!(types.len() == count && recurrent <= most_recurrent, config.unsupported("layer_types"));
    // As in transformers, a model with separate global heads always ends on a global layer.
    if config.0.contains_key("global_head_dim") {
        types[count - 1] = LayerType::Full;
    }
    Ok(types)
}

/// Gives the layers' types where the configuration doesn't list them.
struct Rule<'a> {
    config: &'a Config,
    family: &'a Family,
    has_window: bool,
    uses_window: bool,
}

impl<'a> Rule<'a> {
    fn new(config: &'a Config, family: &'a Family) -> Result<Self> {
        let has_window = config.optional_size("sliding_window")?.is_some();
        let uses_window = has_window && config.flag("use_sliding_window")?;
        Ok(Self { config, family, has_window, uses_window })
    }

    fn layer_type(&self, index: usize) -> Result<LayerType> {
        let Self { config, family, has_window, uses_window } = *self;
        Ok(match family.layers {
            Layers::Sliding if has_window => LayerType::Sliding,
            Layers::LaterSlide if uses_window && index >= config.need("max_window_layers")? => LayerType::Sliding,
            Layers::SomeUnrotated if uses_window && !is_rotated(config, family, index)? => LayerType::Sliding,
            Layers::MostSlide if !ends_period(config, "sliding_window_pattern", index)? => LayerType::Sliding,
            Layers::MostRecur if !ends_period(config, "full_attention_interval", index)? => LayerType::Recurrent,
            _ => LayerType::Full,
        })
    }
}

/// Whether a layer is the last of a period whose length is the setting `key`.
fn ends_period(config: &Config, key: &str, index: usize) -> Result<bool> {
    Ok((index + 1).is_multiple_of(config.size(key)?))
}

/// The layers that have K/V of their own. The last ones may have none.
pub fn kv_owners<'a>(config: &Config, types: &'a [LayerType]) -> Result<&'a [LayerType]> {
    let sharers = config.optional_size("num_kv_shared_layers")?.unwrap_or(0);
    Ok(&types[..types.len().saturating_sub(sharers)])
}

/// A layer past the owners reads the K/V of the last owner of its type.
pub fn shared_layer(config: &Config, owners: &[LayerType], index: usize, kind: LayerType) -> Result<Option<usize>> {
    if index < owners.len() {
        return Ok(None);
    }
    let owner = owners.iter().rposition(|&other| other == kind);
    ensure!(owner.is_some(), config.unsupported("num_kv_shared_layers"));
    Ok(owner)
}

pub fn is_rotated(config: &Config, family: &Family, index: usize) -> Result<bool> {
    if family.layers != Layers::SomeUnrotated {
        return Ok(true);
    }
    match config.get::<Vec<u8>>("no_rope_layers")? {
        // Despite the name, 1 means that the layer has rotary positions.
        Some(flags) => flags.get(index).map(|&flag| flag != 0).ok_or_else(|| config.unsupported("no_rope_layers")),
        None => Ok(!ends_period(config, "no_rope_layer_interval", index)?),
    }
}

/// The configuration with one layer's own settings on top.
pub fn layer_config(config: &Config, index: usize, kind: LayerType) -> Result<Config> {
    let mut own = Config::default();
    if let Some(layers) = config.section("per_layer_config")? {
        if let Some(key) = layers.0.keys().find(|key| key.parse() == Ok(index)) {
            own = layers.section(key)?.unwrap_or_default();
        }
    } else if kind == LayerType::Full {
        if let Some(dim) = config.optional_size("global_head_dim")? {
            own.set("head_dim", dim);
        }
        if config.flag("attention_k_eq_v")?
            && let Some(heads) = config.optional_size("num_global_key_value_heads")?
        {
            own.set("num_key_value_heads", heads);
        }
    }
    Ok(own.with_defaults(config.0.clone()))
}
