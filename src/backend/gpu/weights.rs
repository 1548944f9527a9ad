//! A model's weights on a GPU, in the very panels that the CPU reads.
//!
//! A buffer holds only so much, so the panels are cut into windows. A product is dispatched once for each window that
//! has some of its matrices, which is nearly always one.

use super::device::{Buffer, Device, Purpose};
use super::shaders::{Abilities, Access, Shader, WORD_BYTES, words};
use crate::backend::cpu::{PackedWeights, Place};
use crate::backend::{Layout, MatrixId, VectorId};
use crate::error::{Result, Setting};
use crate::notice::Observer;
use bytesize::ByteSize;
use std::ops::Range;
use std::sync::Arc;

/// A larger buffer is harder for a driver to find room for.
const LARGEST_WINDOW_BYTES: usize = 1 << 30;
/// Shaders count words from a window's start in 32 bits, which must tell apart all that one product reads.
const LARGEST_REACH_BYTES: usize = (WORD_BYTES << 32) - LARGEST_WINDOW_BYTES;
/// Between two reports of progress.
const PIECE_BYTES: usize = 128 << 20;

pub struct GpuWeights {
    pub device: Arc<Device>,
    /// Those that the self-check has found sound for this model.
    pub(super) abilities: Abilities,
    places: Vec<Place>,
    windows: Vec<Window>,
    pub(super) vectors: Buffer,
    /// In words.
    vector_starts: Vec<u32>,
}

pub(super) struct Window {
    bytes: Range<usize>,
    pub binding: wgpu::BindGroup,
    _buffer: Buffer,
}

impl GpuWeights {
    pub fn upload(
        device: Arc<Device>,
        abilities: Abilities,
        packed: &PackedWeights,
        layout: &Layout,
        observer: &Observer,
    ) -> Result<Self> {
        let (all, places) = packed.contents();
        let ranges = cut(places, device.limits().buffer_bytes.min(LARGEST_WINDOW_BYTES))?;
        let total_bytes = ranges.last().map_or(0, |bytes| bytes.end);
        let mut windows = Vec::new();
        for bytes in ranges {
            let buffer = device.buffer(Purpose::Storage, bytes.len())?;
            for (at, piece) in (0..).step_by(PIECE_BYTES).zip(all[bytes.clone()].chunks(PIECE_BYTES)) {
                device.upload([(&buffer, at, piece)])?;
                observer.progress(
                    "copying weights to the GPU",
                    (bytes.start + at + piece.len()) as u64,
                    total_bytes as u64,
                );
            }
            windows.push(Window { bytes, binding: device.bind_operand(&buffer, Access::Read)?, _buffer: buffer });
        }

        let mut values: Vec<f32> = Vec::new();
        let mut vector_starts = Vec::new();
        for vector in &layout.vectors {
            vector_starts.push(values.len() as u32);
            values.extend(vector);
        }
        let vectors = device.buffer(Purpose::Storage, size_of_val(&values[..]))?;
        device.upload([(&vectors, 0, bytemuck::cast_slice(&values))])?;
        Ok(Self { device, abilities, places: places.to_vec(), windows, vectors, vector_starts })
    }

    /// Names all that decides the bits of its results.
    pub fn arithmetic(&self) -> String {
        format!("gpu {} {:?} {}", self.device.adapter.identity(), self.abilities, Shader::version())
    }

    pub(super) fn place(&self, matrix: MatrixId) -> Place {
        self.places[matrix.0]
    }

    pub(super) fn vector_at(&self, vector: VectorId) -> u32 {
        self.vector_starts[vector.0]
    }

    /// Those that have any of these bytes.
    pub(super) fn windows_over(&self, bytes: Range<usize>) -> Result<impl Iterator<Item = &Window>> {
        ensure!(bytes.len() <= LARGEST_REACH_BYTES, too_large("one layer's experts", bytes.len(), LARGEST_REACH_BYTES));
        Ok(self.windows.iter().filter(move |window| window.bytes.start < bytes.end && bytes.start < window.bytes.end))
    }
}

impl Window {
    pub fn words(&self) -> u32 {
        words(self.bytes.len())
    }

    /// The word at which a matrix starts. For one that starts before the window, it wraps around.
    pub fn start_of(&self, place: Place) -> u32 {
        words(place.start.wrapping_sub(self.bytes.start))
    }
}

/// Cuts the weights, between panels, into runs of at most `most_bytes`.
fn cut(places: &[Place], most_bytes: usize) -> Result<Vec<Range<usize>>> {
    let mut windows: Vec<Range<usize>> = Vec::new();
    for Place { shape, start } in places {
        let panel_bytes = shape.panel_bytes();
        ensure!(panel_bytes <= most_bytes, too_large("eight rows of a matrix", panel_bytes, most_bytes));
        let end = start + shape.bytes();
        let mut next = *start;
        while next < end {
            match windows.last_mut().filter(|window| next + panel_bytes <= window.start + most_bytes) {
                Some(window) => {
                    next = end.min(next + (window.start + most_bytes - next) / panel_bytes * panel_bytes);
                    window.end = next;
                }
                None => windows.push(next..next),
            }
        }
    }
    Ok(windows)
}

pub(super) fn too_large(what: &str, bytes: usize, most_bytes: usize) -> crate::error::Error {
    let [size, limit] = [bytes, most_bytes].map(|bytes| ByteSize(bytes as u64));
    error!(Memory, "{what} would take {size} in one piece, and the GPU allows {limit}").with_hint(phrase![
        "use ",
        Setting::Device,
        " cpu"
    ])
}
