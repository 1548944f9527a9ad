//! The ways in which a file holds a tensor, and how each gives a row as GGUF would store it.

use crate::kernels::format::{BLOCK, Format};
use float8::F8E4M3;
use half::bf16;
use memmap2::Mmap;
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock};

#[derive(Clone, Debug)]
pub struct Storage {
    pub start: Place,
    pub encoding: Encoding,
}

/// A place in a mapped file.
#[derive(Clone)]
pub struct Place {
    pub file: Arc<Mmap>,
    pub offset: usize,
}

#[derive(Clone, Debug)]
pub enum Encoding {
    /// One row after another.
    Rows,
    /// Floats, as `[matrix][input][row]`, with this many rows to a matrix.
    Columns { rows: usize },
    /// MXFP4's codes alone, with neighbours sharing a byte. Each block's scale is in another tensor.
    SplitMxfp4 { scales: Place },
    /// Eight-bit floats, which are read as BF16.
    Fp8(TileScales),
}

/// A scale for each tile of `[rows, inputs]`.
#[derive(Clone)]
pub struct TileScales {
    pub scales: Arc<[f32]>,
    pub tile: [usize; 2],
}

impl Storage {
    /// Rows are counted through all the matrices of a tensor.
    pub(super) fn row(&self, format: Format, inputs: usize, index: usize) -> Cow<'_, [u8]> {
        match &self.encoding {
            Encoding::Rows => self.start.item(index, format.row_bytes(inputs)).into(),
            Encoding::Columns { rows } => {
                let matrix = self.start.item(index / rows, rows * format.row_bytes(inputs));
                let weights = matrix.chunks_exact(format.unit_bytes()).skip(index % rows).step_by(*rows);
                weights.flatten().copied().collect()
            }
            Encoding::SplitMxfp4 { scales } => {
                joined_mxfp4(self.start.item(index, inputs / 2), scales.item(index, inputs / BLOCK)).into()
            }
            Encoding::Fp8(TileScales { scales, tile: [tile_rows, tile_inputs] }) => {
                let scales = &scales[index / tile_rows * inputs.div_ceil(*tile_inputs)..];
                scaled_fp8(self.start.item(index, inputs), scales, *tile_inputs).into()
            }
        }
    }
}

impl Place {
    pub fn onward(&self) -> &[u8] {
        &self.file[self.offset..]
    }

    /// One of the items of `bytes` each that begin here.
    fn item(&self, index: usize, bytes: usize) -> &[u8] {
        &self.onward()[index * bytes..][..bytes]
    }
}

/// It leaves out the file, whose address differs from one start to the next.
impl fmt::Debug for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.offset.fmt(out)
    }
}

/// It leaves out the scales, which are many, and which the file's hash covers.
impl fmt::Debug for TileScales {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.tile.fmt(out)
    }
}

fn joined_mxfp4(codes: &[u8], scales: &[u8]) -> Vec<u8> {
    let mut row = Vec::with_capacity(codes.len() + scales.len());
    for (pairs, &scale) in codes.as_chunks::<{ BLOCK / 2 }>().0.iter().zip(scales) {
        let code = |i: usize| pairs[i / 2] >> (4 * (i % 2)) & 15;
        row.push(scale);
        row.extend((0..BLOCK / 2).map(|i| code(i) | code(i + BLOCK / 2) << 4));
    }
    row
}

fn scaled_fp8(bytes: &[u8], scales: &[f32], tile_inputs: usize) -> Vec<u8> {
    static VALUES: LazyLock<[f32; 256]> =
        LazyLock::new(|| std::array::from_fn(|byte| F8E4M3::from_bits(byte as u8).to_f32()));
    let values = &*VALUES;
    let mut row = Vec::with_capacity(2 * bytes.len());
    for (tile, scale) in bytes.chunks(tile_inputs).zip(scales) {
        row.extend(tile.iter().flat_map(|&byte| bf16::from_f32(values[usize::from(byte)] * scale).to_le_bytes()));
    }
    row
}
