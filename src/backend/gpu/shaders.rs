//! Puts each shader together: some constants, and then the files in `shaders/` that it is made of.

use crate::backend::{Activation, Format, KvFormat};
use crate::kernels::attention::CHUNK;
use crate::kernels::delta::LENGTH_EPSILON;
use crate::kernels::unit::Unit;
use std::fmt::Display;
use std::sync::LazyLock;

/// The version of `wgpu` and `naga`. Another may turn the same text into other bits.
pub const COMPILER: &str = "31.0.1";
/// Shaders count places and sizes in words.
pub const WORD_BYTES: usize = size_of::<u32>();
/// In a workgroup, and the memory that they share. Every adapter must allow as much.
pub const THREADS: usize = 128;
pub const WORKGROUP_BYTES: usize = 16 << 10;
/// In a workgroup of the split product, where the adapter allows it.
pub const WIDE_THREADS: usize = 256;
/// Of a dispatch's origin and arguments.
pub const CALL_BYTES: usize = 128;
/// The threads that trade values among themselves.
pub const TEAM: usize = 8;
/// The rows that a workgroup of the split product takes.
pub const SPLIT_ROWS: usize = 4;
/// The rows and outputs that one of the tiled product takes.
pub const TILE_ROWS: usize = 32;
pub const TILE_OUTPUTS: usize = 64;
/// The queries that one of attention takes.
pub const TILE_QUERIES: usize = 8;
pub const MOST_EXPERTS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shader {
    Norm,
    Pointwise,
    Pick,
    Stamp,
    Embed(Format),
    Split(Format),
    Tiled(Format),
    Store(KvFormat),
    Attend(KvFormat),
    Merge,
    Route,
    Seat,
    Blend,
    Convolve,
    Delta { key_dim: usize },
}

/// What the shaders make use of. Each has a plain form that does without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    pub subgroups: bool,
    pub packed_dots: bool,
    pub halves: bool,
    pub wide_workgroups: bool,
    /// Whether many rows take the tiled product, which needs a driver that gives it the bits of the split one.
    pub tiles: bool,
}

/// What a shader does with its operand: the one buffer of weights, pages or states that it has beside the workspace.
#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

impl Abilities {
    pub const PLAIN: Self =
        Self { subgroups: false, packed_dots: false, halves: false, wide_workgroups: false, tiles: true };
    pub const ALL: Self = Self { subgroups: true, packed_dots: true, halves: true, wide_workgroups: true, tiles: true };
}

macro_rules! files {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!("shaders/", $name, ".wgsl"))),+)
    };
}

impl Shader {
    /// One of each.
    pub fn all() -> impl Iterator<Item = Self> {
        let rows = [Self::Norm, Self::Pointwise, Self::Pick, Self::Stamp];
        let products = Format::ALL.map(|format| [Self::Embed(format), Self::Split(format), Self::Tiled(format)]);
        let attention = [KvFormat::F16, KvFormat::Q8].map(|format| [Self::Store(format), Self::Attend(format)]);
        let others = [Self::Merge, Self::Route, Self::Seat, Self::Blend, Self::Convolve, Self::Delta { key_dim: 128 }];
        rows.into_iter().chain(products.concat()).chain(attention.concat()).chain(others)
    }

    /// Stands for the text of them all, and for what compiles it.
    pub fn version() -> blake3::Hash {
        static VERSION: LazyLock<blake3::Hash> = LazyLock::new(|| {
            let mut hasher = blake3::Hasher::new();
            hasher.update(COMPILER.as_bytes());
            for shader in Shader::all() {
                hasher.update(shader.source(Abilities::ALL).as_bytes());
                hasher.update(shader.source(Abilities::PLAIN).as_bytes());
            }
            hasher.finalize()
        });
        *VERSION
    }

    pub fn access(self) -> Option<Access> {
        match self {
            Self::Embed(_) | Self::Split(_) | Self::Tiled(_) | Self::Attend(_) => Some(Access::Read),
            Self::Store(_) | Self::Convolve | Self::Delta { .. } => Some(Access::Write),
            Self::Norm | Self::Pointwise | Self::Pick | Self::Stamp => None,
            Self::Merge | Self::Route | Self::Seat | Self::Blend => None,
        }
    }

    /// The one that a pass of many rows needs where a pass of one has this.
    pub fn for_many_rows(self) -> Option<Self> {
        match self {
            Self::Split(format) => Some(Self::Tiled(format)),
            Self::Route => Some(Self::Seat),
            _ => None,
        }
    }

    pub fn source(self, abilities: Abilities) -> String {
        let uses_halves = self == Self::Store(KvFormat::F16) && abilities.halves;
        let team = match abilities.subgroups {
            true => files!("base/trade_subgroup", "base/team"),
            false => files!("base/trade_plain", "base/team"),
        };
        let storing = files!("attention/heads", "attention/storing");
        let attending = files!("attention/heads", "attention/partials", "attention/attend");
        let cells = if uses_halves { files!("attention/cells_f16") } else { files!("attention/cells_plain") };
        let own: &[&str] = match self {
            Self::Norm => &[team, files!("base/emit", "rows/norm")],
            Self::Pointwise => &[team, files!("base/emit", "rows/pointwise")],
            Self::Pick => &[team, files!("base/emit", "rows/pick")],
            Self::Stamp => &[files!("rows/stamp")],
            Self::Embed(format) => &[&weights(format, abilities), files!("products/embed")],
            Self::Split(format) => &[
                &count("SPLIT_THREADS", if abilities.wide_workgroups { WIDE_THREADS } else { THREADS }),
                &weights(format, abilities),
                files!("products/product", "products/split"),
            ],
            Self::Tiled(format) => &[&weights(format, abilities), files!("products/product", "products/tiled")],
            Self::Store(KvFormat::F16) => &[storing, cells, files!("attention/store_halves")],
            Self::Store(KvFormat::Q8) => &[team, storing, cells, files!("attention/store_codes")],
            Self::Attend(KvFormat::F16) => &[team, attending, files!("attention/read_halves")],
            Self::Attend(KvFormat::Q8) => &[team, attending, files!("attention/read_codes")],
            Self::Merge => &[team, files!("base/emit", "attention/partials", "attention/merge")],
            Self::Route => &[files!("experts/route")],
            Self::Seat => &[files!("experts/seat")],
            Self::Blend => &[files!("experts/blend")],
            Self::Convolve => &[files!("recurrence/states", "recurrence/convolve")],
            Self::Delta { key_dim } => {
                &[&count("KEY_DIM", key_dim), team, files!("recurrence/states", "recurrence/delta")]
            }
        };
        let directive = if uses_halves { "enable f16;\n" } else { "" };
        [directive, &shared_constants(), files!("base/bindings"), &own.concat()].concat()
    }
}

/// A size or a place, as a shader takes it. One of 16 GiB or more wraps around.
pub fn words(bytes: usize) -> u32 {
    (bytes / WORD_BYTES) as u32
}

fn shared_constants() -> String {
    [
        count("THREADS", THREADS),
        count("TEAM", TEAM),
        count("SPLIT_ROWS", SPLIT_ROWS),
        count("TILE_ROWS", TILE_ROWS),
        count("TILE_OUTPUTS", TILE_OUTPUTS),
        count("TILE_QUERIES", TILE_QUERIES),
        count("MOST_EXPERTS", MOST_EXPERTS),
        count("CHUNK", CHUNK),
        constant("CLAMP: f32", Activation::CLAMP),
        constant("CLAMPED_SLOPE: f32", Activation::CLAMPED_SLOPE),
        constant("LENGTH_EPSILON: f32", LENGTH_EPSILON),
    ]
    .concat()
}

/// What reads weights of one format.
fn weights(format: Format, abilities: Abilities) -> String {
    if format.is_float() {
        let constants = constant("IS_F32", format == Format::F32) + &constant("IS_BF16", format == Format::BF16);
        return constants + files!("products/panels", "products/floats");
    }
    let unit = Unit::of(format);
    let [a, b, c, d]: [u32; 4] = bytemuck::cast(format.levels().unwrap_or_default());
    let constants = [
        count("LOW_BITS", unit.low_bits()),
        count("HIGH_BITS", unit.bits - unit.low_bits()),
        count("ZERO", unit.zero as usize),
        constant("HAS_LEVELS", format.levels().is_some()),
        constant("LEVELS", format_args!("vec4<u32>({a}, {b}, {c}, {d})")),
        constant("IS_POWER_OF_TWO", format == Format::MXFP4),
        constant("HAS_MINIMUM", unit.has_minimum()),
        constant("HAS_HALVES", unit.has_halves()),
        count("UNIT_BLOCKS", unit.blocks),
        count("HEADER_WORDS", unit.header_bytes() / WORD_BYTES),
        count("PLANES_AT", unit.planes_at() / WORD_BYTES),
        count("BLOCK_WORDS", unit.block_bytes() / WORD_BYTES),
    ];
    let dots = if abilities.packed_dots { files!("products/dots_packed") } else { files!("products/dots_plain") };
    constants.concat() + dots + files!("products/panels", "products/codes")
}

fn constant(name: &str, value: impl Display) -> String {
    format!("const {name} = {value};\n")
}

fn count(name: &str, value: usize) -> String {
    constant(name, format_args!("{value}u"))
}
