//! The options that are one of a few names.

use crate::backend::{Format, KvFormat};
use crate::error::{Error, Result};
use std::fmt;
use std::str::FromStr;

/// The format that safetensors weights run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quant {
    /// The stored weights, with F32 activations.
    None,
    /// Eight bits a weight.
    Q8_0,
    /// Four bits a weight, and eight for the embeddings.
    Q4_0,
}

/// What a model runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// A GPU that passes its self-check, is faster than the CPU and has room for the model, or else the CPU. A build
    /// with the `cuda` or `metal` feature takes that device if there is one, or else the CPU.
    Auto,
    /// Our own CPU kernels.
    Cpu,
    /// The NVIDIA GPU with this number. Needs the `cuda` feature.
    Cuda(usize),
    /// Apple's GPU. Needs the `metal` feature.
    Metal,
    /// The code of `Cuda` and `Metal`, on candle's CPU device.
    CandleCpu,
    /// Our own shaders, on the adapter with this number among the [`devices`](crate::devices). The best is 0.
    Gpu(usize),
}

/// A floating-point type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dtype {
    /// Brain float, 16 bits.
    Bf16,
    /// IEEE half precision.
    F16,
    /// IEEE single precision.
    F32,
}

/// How keys and values are kept, in memory and on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KvType {
    /// IEEE half precision.
    F16,
    /// Eight bits and a share of a scale, in a little over half the room. Not on a candle device.
    Q8_0,
}

/// Which smaller model guesses tokens for the model to check. It changes the speed and nothing else.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DraftModel {
    /// The one that the catalog names for the model, if any.
    Auto,
    /// None. Drafts from the text remain.
    None,
    /// A model with the same vocabulary, given as [`Options::model`](crate::Options::model) is.
    Named(String),
}

const QUANTS: [(&str, Quant); 3] = [("none", Quant::None), ("q8_0", Quant::Q8_0), ("q4_0", Quant::Q4_0)];
const DEVICES: [(&str, Device); 6] = [
    ("auto", Device::Auto),
    ("cpu", Device::Cpu),
    ("gpu", Device::Gpu(0)),
    ("cuda", Device::Cuda(0)),
    ("metal", Device::Metal),
    ("candle-cpu", Device::CandleCpu),
];
const KV_TYPES: [(&str, KvType); 2] = [("f16", KvType::F16), ("q8_0", KvType::Q8_0)];

impl Quant {
    pub(super) const DEFAULT: Self = Self::Q8_0;

    /// The format that floats are quantized to, if any.
    pub(super) fn format(self) -> Option<Format> {
        match self {
            Self::None => None,
            Self::Q8_0 => Some(Format::Q8_0),
            Self::Q4_0 => Some(Format::Q4_0),
        }
    }
}

impl Dtype {
    pub(super) fn format(self) -> Format {
        match self {
            Self::Bf16 => Format::BF16,
            Self::F16 => Format::F16,
            Self::F32 => Format::F32,
        }
    }
}

impl KvType {
    pub(super) fn format(self) -> KvFormat {
        match self {
            Self::F16 => KvFormat::F16,
            Self::Q8_0 => KvFormat::Q8,
        }
    }
}

fn by_name<T: Copy>(name: &str, table: &[(&str, T)]) -> Result<T> {
    if let Some(&(_, value)) = table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return Ok(value);
    }
    let names: Vec<&str> = table.iter().map(|&(known, _)| known).collect();
    Err(error!(Setting, "`{name}` isn't one of {}", names.join(", ")))
}

fn name_of<T: PartialEq>(value: &T, table: &[(&'static str, T)]) -> &'static str {
    table.iter().find(|(_, known)| known == value).expect("each has a name").0
}

impl FromStr for Quant {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name(name, &QUANTS)
    }
}

impl fmt::Display for Quant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(name_of(self, &QUANTS))
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().split_once(':').map(|(kind, number)| (kind, number.parse())) {
            Some(("gpu", Ok(number))) => Ok(Self::Gpu(number)),
            Some(("cuda", Ok(number))) => Ok(Self::Cuda(number)),
            _ => by_name(name, &DEVICES),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gpu(number) => write!(out, "gpu:{number}"),
            Self::Cuda(number) => write!(out, "cuda:{number}"),
            _ => out.write_str(name_of(self, &DEVICES)),
        }
    }
}

impl FromStr for Dtype {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name(name, &[("bf16", Self::Bf16), ("f16", Self::F16), ("f32", Self::F32)])
    }
}

impl FromStr for KvType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name(name, &KV_TYPES)
    }
}

impl fmt::Display for KvType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(name_of(self, &KV_TYPES))
    }
}

impl FromStr for DraftModel {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        ensure!(!name.is_empty(), error!(Setting, "the name is empty").with_hint("give a model, or none"));
        Ok(match name.to_lowercase().as_str() {
            "auto" => Self::Auto,
            "none" => Self::None,
            _ => Self::Named(name.into()),
        })
    }
}
