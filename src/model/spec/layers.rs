//! How a model's layers differ from each other: their types, which are rotated, and their own settings.

use crate::error::Result;
use crate::model::config::Config;
use crate::model::families::{Family, Layers};

const MOST_LAYERS: usize = 1024;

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
    if count > MOST_LAYERS {
        return Err(config.unsupported("num_hidden_layers"));
    }
    let windowed = config.optional_size("sliding_window")?.is_some();
    let switched_on = windowed && config.flag("use_sliding_window")?;
    let by_rule = |index: usize| {
        let slides = match family.layers {
            Layers::Sliding => windowed,
            Layers::LaterSlide => switched_on && index >= config.need("max_window_layers")?,
            Layers::SomeUnturned => switched_on && !is_turned(config, family, index)?,
            Layers::MostSlide => !(index + 1).is_multiple_of(config.size("sliding_window_pattern")?),
            Layers::MostRecur if !(index + 1).is_multiple_of(config.size("full_attention_interval")?) => {
                return Ok(LayerType::Recurrent);
            }
            Layers::Full | Layers::MostRecur => false,
        };
        Ok(if slides { LayerType::Sliding } else { LayerType::Full })
    };
    let mut types: Vec<LayerType> =
        config.get("layer_types")?.map_or_else(|| (0..count).map(by_rule).collect(), Ok::<_, crate::Error>)?;
    let recurrent = types.iter().filter(|&&kind| kind == LayerType::Recurrent).count();
    if types.len() != count || recurrent == count || (recurrent > 0 && family.layers != Layers::MostRecur) {
        return Err(config.unsupported("layer_types"));
    }
    // As in transformers, a model with separate global heads always ends on a global layer.
    if config.0.contains_key("global_head_dim") {
        types[count - 1] = LayerType::Full;
    }
    Ok(types)
}

pub fn is_turned(config: &Config, family: &Family, index: usize) -> Result<bool> {
    if family.layers != Layers::SomeUnturned {
        return Ok(true);
    }
    match config.get::<Vec<u8>>("no_rope_layers")? {
        // Despite the name, 1 means that the layer has rotary positions.
        Some(flags) => flags.get(index).map(|&flag| flag != 0).ok_or_else(|| config.unsupported("no_rope_layers")),
        None => Ok(!(index + 1).is_multiple_of(config.size("no_rope_layer_interval")?)),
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
        own.0.extend(config.optional_size("global_head_dim")?.map(|dim| ("head_dim".into(), dim.into())));
        if config.flag("attention_k_eq_v")? {
            let heads = config.optional_size("num_global_key_value_heads")?;
            own.0.extend(heads.map(|heads| ("num_key_value_heads".into(), heads.into())));
        }
    }
    Ok(own.with_defaults(config.0.clone()))
}
