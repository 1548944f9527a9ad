//! Checkpoints in safetensors that keep a tensor's scales in another: MXFP4, and eight-bit floats.

use super::config::Config;
use super::contents::Stored;
use crate::backend::{Encoding, Format, TileScales};
use crate::error::{Error, Result};
use std::collections::BTreeMap;

const SETTINGS: &str = "quantization_config";

type Tensors = BTreeMap<String, Stored>;

enum Method {
    Mxfp4,
    /// Without a tile, a matrix has one scale.
    Fp8 {
        tile: Option<[usize; 2]>,
    },
}

/// Refuses the methods of quantization that we don't read.
pub fn check(config: &Config) -> Result<()> {
    method(config).map(drop)
}

/// Makes each compressed tensor and its scales one tensor, under its plain name.
pub fn join(config: &Config, tensors: &mut Tensors) -> Result<()> {
    match method(config)? {
        None => {}
        Some(Method::Mxfp4) => {
            for stem in stems(tensors, "_scales") {
                let joined = mxfp4(tensors, &stem).ok_or_else(|| misfit(&stem))?;
                tensors.insert(stem, joined);
            }
        }
        Some(Method::Fp8 { tile }) => {
            for name in stems(tensors, "_scale_inv") {
                let joined = fp8(tensors, &name, tile).ok_or_else(|| misfit(&name))?;
                tensors.insert(name, joined);
            }
            // These are for kernels that round activations to eight-bit floats too.
            tensors.retain(|name, _| !name.ends_with(".activation_scale"));
        }
    }
    Ok(())
}

fn method(config: &Config) -> Result<Option<Method>> {
    let Some(settings) = config.section(SETTINGS)? else { return Ok(None) };
    match settings.get::<String>("quant_method")?.as_deref() {
        Some("mxfp4") => Ok(Some(Method::Mxfp4)),
        Some("fp8") => Ok(Some(Method::Fp8 { tile: settings.get("weight_block_size")? })),
        _ => Err(config.unsupported(SETTINGS).with_hint("get the model's original weights, or a GGUF file")),
    }
}

/// The names that have this suffix, without it.
fn stems(tensors: &Tensors, suffix: &str) -> Vec<String> {
    tensors.keys().filter_map(|name| name.strip_suffix(suffix)).map(Into::into).collect()
}

/// The codes are `[expert][row][block][byte]`, and the scales `[expert][row][block]`.
fn mxfp4(tensors: &mut Tensors, stem: &str) -> Option<Stored> {
    let mut codes = take(tensors, &format!("{stem}_blocks"), "U8")?;
    let scales = take(tensors, &format!("{stem}_scales"), "U8")?;
    let [experts, rows, blocks] = scales.shape[..] else { return None };
    let block_weights = Format::MXFP4.unit_weights();
    if codes.shape != [experts, rows, blocks, block_weights / 2] {
        return None;
    }
    codes.storage.encoding = Encoding::SplitMxfp4 { scales: scales.storage.start };
    let shape = vec![experts, rows, blocks.checked_mul(block_weights)?];
    Some(Stored { storage: codes.storage, shape, format: Ok(Format::MXFP4) })
}

fn fp8(tensors: &mut Tensors, name: &str, tile: Option<[usize; 2]>) -> Option<Stored> {
    let mut weights = take(tensors, name, "F8_E4M3")?;
    let scales = tensors.remove(&format!("{name}_scale_inv"))?.floats()?;
    let [rows, inputs] = weights.shape[..] else { return None };
    let tile = tile.unwrap_or([rows, inputs]);
    if tile.contains(&0) || scales.len() != rows.div_ceil(tile[0]) * inputs.div_ceil(tile[1]) {
        return None;
    }
    weights.storage.encoding = Encoding::Fp8(TileScales { scales: scales.into(), tile });
    Some(Stored { format: Ok(Format::BF16), ..weights })
}

/// A tensor of this type, which is none of our formats.
fn take(tensors: &mut Tensors, name: &str, type_name: &str) -> Option<Stored> {
    tensors.remove(name).filter(|stored| stored.format.as_ref().is_err_and(|other| other == type_name))
}

fn misfit(name: &str) -> Error {
    error!(Model, "the tensor `{name}` and its scales don't have the types and shapes that `{SETTINGS}` needs")
        .with_hint("get the model's original weights, or a GGUF file")
}
