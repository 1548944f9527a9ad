//! The panel layout that matrix products read: eight outputs side by side, one to a lane.
//!
//! Packing only moves bits, so a file's weights keep their values. A float panel is `[input][lane]`. A quantized
//! panel is a run of [`Unit`]s.

use super::format::{BLOCK, Format};
use super::lanes::LANES;
use super::unit::{Unit, place_codes, read_codes};

/// Raise this whenever the layout, or the rounding of `Format::quantize`, changes.
pub const PACK_VERSION: u32 = 1;

/// A matrix in panels.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    pub shape: Shape,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub format: Format,
    pub outputs: usize,
    pub inputs: usize,
}

impl<'a> Packed<'a> {
    fn panel(self, index: usize) -> &'a [u8] {
        let size = self.shape.panel_bytes();
        &self.bytes[index * size..][..size]
    }

    /// The weights of one output, which is how an embedding is looked up.
    pub fn read_row(self, output: usize, out: &mut [f32]) {
        let format = self.shape.format;
        let panel = self.panel(output / LANES);
        let lane = output % LANES;
        if format.is_float() {
            read_floats(format, panel, lane, out);
        } else {
            read_codes(Unit::of(format), panel, lane, out);
        }
    }
}

impl Shape {
    pub const PANEL_OUTPUTS: usize = LANES;

    pub fn panels(self) -> usize {
        self.outputs.div_ceil(LANES)
    }

    /// Inputs are padded with zeros to whole blocks.
    pub fn padded_inputs(self) -> usize {
        self.inputs.next_multiple_of(BLOCK)
    }

    pub fn panel_bytes(self) -> usize {
        if self.format.is_float() {
            return LANES * self.format.row_bytes(self.padded_inputs());
        }
        let unit = Unit::of(self.format);
        self.padded_inputs() / BLOCK / unit.blocks * unit.bytes()
    }

    pub fn bytes(self) -> usize {
        self.panels() * self.panel_bytes()
    }

    /// Fills `panel` from up to eight `rows` in the format `stored`, quantizing them if this shape's format differs.
    pub fn pack<'a>(self, stored: Format, rows: impl Iterator<Item = &'a [u8]>, panel: &mut [u8]) {
        panel.fill(0);
        let mut values = vec![0.0; self.padded_inputs()];
        let mut quantized = vec![0; self.format.row_bytes(self.inputs)];
        for (lane, row) in rows.enumerate() {
            if self.format.is_float() {
                place_floats(self.format, row, lane, panel);
            } else if stored == self.format {
                place_codes(self.format, row, lane, panel);
            } else {
                stored.widen(row, &mut values);
                self.format.quantize(&values, &mut quantized);
                place_codes(self.format, &quantized, lane, panel);
            }
        }
    }
}

fn place_floats(format: Format, row: &[u8], lane: usize, panel: &mut [u8]) {
    let size = format.unit_bytes();
    for (weight, slot) in row.chunks_exact(size).zip(panel.chunks_exact_mut(LANES * size)) {
        slot[lane * size..][..size].copy_from_slice(weight);
    }
}

fn read_floats(format: Format, panel: &[u8], lane: usize, out: &mut [f32]) {
    let size = format.unit_bytes();
    for (slot, out) in panel.chunks_exact(LANES * size).zip(out.chunks_mut(1)) {
        format.widen(&slot[lane * size..][..size], out);
    }
}
