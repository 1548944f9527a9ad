//! One thread's part of a matrix product: some rows against some *strips*, which are panels that go side by side.

use super::InstructionSet;
use super::block::{Block, CodeBlock, FloatBlock, Input};
use super::format::Format;
use super::lanes::{LANES, Lanes, MOST_EIGHTS, store_partial};
use super::pack::Packed;
use super::pool::Disjoint;
use super::unit::{Abreast, Unit};
use std::ops::Range;

/// Rows that meet a block of weights together. Their inputs stay in the second-level cache.
pub const TILE_ROWS: usize = 32;
/// How far ahead of its reading a panel is fetched from memory.
const FROM_MEMORY_BYTES: usize = 1536;
/// The same from the second-level cache.
const FROM_CACHE_BYTES: usize = 256;

/// The panels of a strip. With room in the registers it has two vectors, which share each load of inputs.
#[inline(always)]
pub fn strip_panels<L: Lanes>(_: L) -> usize {
    if L::IS_ROOMY { 2 * L::EIGHTS } else { L::EIGHTS }
}

pub struct Tile<'a> {
    pub matrix: Packed<'a>,
    pub strips: Range<usize>,
    pub rows: Range<usize>,
    /// `[block][row]`
    pub inputs: &'a [Input],
    pub out: &'a Disjoint<'a, f32>,
}

impl Tile<'_> {
    /// Compiles one copy for each format, and one more for a single row, whose sum then stays in a register. What
    /// chooses between large steps is a constant parameter, or each copy would be made of all steps and then pruned.
    ///
    /// # Safety
    /// Nothing else may use these rows' outputs of these strips meanwhile.
    pub unsafe fn run(&self, set: InstructionSet) {
        macro_rules! by_format {
            ($($format:ident)*) => {
                match self.matrix.shape.format {$(
                    Format::$format => {
                        const BITS: usize = multiplied_bits(Format::$format);
                        const HALVES: bool = has_halves(Format::$format);
                        if self.rows.len() == 1 {
                            with_lanes!(set, |l| self.apply::<_, BITS, HALVES, 1>(l, Format::$format));
                        } else {
                            with_lanes!(set, |l| self.apply::<_, BITS, HALVES, TILE_ROWS>(l, Format::$format));
                        }
                    }
                )*}
            };
        }
        by_format!(F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4);
    }

    #[inline(always)]
    fn apply<L: Lanes, const BITS: usize, const HALVES: bool, const ROWS: usize>(&self, l: L, format: Format) {
        let panel_bytes = self.matrix.shape.panel_bytes();
        for strip in self.strips.clone() {
            if L::IS_ROOMY {
                self.apply_strip::<L, BITS, HALVES, ROWS, 2>(l, format, panel_bytes, strip);
            } else {
                self.apply_strip::<L, BITS, HALVES, ROWS, 1>(l, format, panel_bytes, strip);
            }
        }
    }

    #[inline(always)]
    fn apply_strip<L: Lanes, const BITS: usize, const HALVES: bool, const ROWS: usize, const V: usize>(
        &self,
        l: L,
        format: Format,
        panel_bytes: usize,
        index: usize,
    ) {
        let strip = Strip::<V>::of::<L>(self.matrix, panel_bytes, index);
        let outputs = self.matrix.shape.outputs;
        let columns = index * V * L::WIDTH..outputs.min((index + 1) * V * L::WIDTH);
        if ROWS > 1 {
            self.prefetch_outputs::<L, V>(l, columns.start);
        }
        let mut inputs = self.inputs;
        let mut sums = [[l.splat(0.0); V]; ROWS];
        let sums = &mut sums[..if ROWS == 1 { 1 } else { self.rows.len() }];
        if const { BITS > 8 } {
            let block_bytes = LANES * BITS;
            for start in (0..strip.panel_bytes / block_bytes).map(|block| block * block_bytes) {
                strip.prefetch_after(l, start, block_bytes);
                meet(l, &FloatBlock::read(l, format, strip.part(start, block_bytes)), &mut inputs, sums);
            }
        } else {
            let unit = Unit::of(format);
            let share_bytes = unit.bytes() / unit.blocks;
            for start in (0..strip.panel_bytes / unit.bytes()).map(|index| index * unit.bytes()) {
                let units = strip.part(start, unit.bytes());
                for block in 0..unit.blocks {
                    strip.prefetch_after(l, start + block * share_bytes, share_bytes);
                    meet(l, &CodeBlock::<L, BITS, HALVES, V>::read(l, unit, units, block), &mut inputs, sums);
                }
            }
        }

        for (row, sums) in self.rows.clone().zip(&*sums) {
            // SAFETY: this is reached only from `run`, whose caller has these outputs alone.
            let out = unsafe { self.out.slice(row * outputs + columns.start..row * outputs + columns.end) };
            for (&sum, out) in sums.iter().zip(out.chunks_mut(L::WIDTH)) {
                store_partial(l, sum, out);
            }
        }
    }

    /// A strip's outputs lie a row apart, where the processor wouldn't fetch them before they are written.
    #[inline(always)]
    fn prefetch_outputs<L: Lanes, const V: usize>(&self, l: L, first_column: usize) {
        for row in self.rows.clone() {
            for vector in 0..V {
                let column = first_column + vector * L::WIDTH;
                l.prefetch_for_later(self.out.address(row * self.matrix.shape.outputs + column));
            }
        }
    }
}

/// The bits of a weight as a kernel takes it.
const fn multiplied_bits(format: Format) -> usize {
    if format.is_float() { 8 * format.unit_bytes() } else { Unit::of(format).multiplied_bits() }
}

const fn has_halves(format: Format) -> bool {
    !format.is_float() && Unit::of(format).has_halves()
}

/// The panels of `V` vectors. Where the matrix ends before they do, its last panel stands in for the rest.
struct Strip<'a, const V: usize> {
    vectors: [Abreast<'a>; V],
    panel_bytes: usize,
}

impl<'a, const V: usize> Strip<'a, V> {
    #[inline(always)]
    fn of<L: Lanes>(matrix: Packed<'a>, panel_bytes: usize, index: usize) -> Self {
        let last = matrix.shape.panels() - 1;
        let mut vectors = [Abreast([&[]; MOST_EIGHTS]); V];
        for (vector, panels) in vectors.iter_mut().enumerate() {
            for (eight, panel) in panels.0.iter_mut().enumerate() {
                let number = last.min((index * V + vector) * L::EIGHTS + eight % L::EIGHTS);
                *panel = &matrix.bytes[number * panel_bytes..][..panel_bytes];
            }
        }
        Self { vectors, panel_bytes }
    }

    #[inline(always)]
    fn part(&self, start: usize, len: usize) -> [Abreast<'a>; V] {
        let mut parts = self.vectors;
        for part in &mut parts {
            *part = part.part(start, len);
        }
        parts
    }

    /// Fetches what comes some way after these bytes of each panel. After a panel comes its like in the next strip.
    ///
    /// Memory is fastest in one stream. So while several panels are read side by side, the next strip is brought into
    /// the second-level cache from front to back.
    #[inline(always)]
    fn prefetch_after<L: Lanes>(&self, l: L, start: usize, len: usize) {
        let panels = V * L::EIGHTS;
        if panels > 1 {
            let in_next_strip = self.vectors[0].0[0].as_ptr().wrapping_add(panels * (self.panel_bytes + start));
            for line in 0..(panels * len).div_ceil(64) {
                l.prefetch_for_later(in_next_strip.wrapping_add(64 * line));
            }
        }
        let mut ahead = start + if panels > 1 { FROM_CACHE_BYTES } else { FROM_MEMORY_BYTES };
        if ahead >= self.panel_bytes {
            ahead += (panels - 1) * self.panel_bytes;
        }
        for vector in self.vectors {
            for panel in &vector.0[..L::EIGHTS] {
                for line in 0..len.div_ceil(64) {
                    l.prefetch(panel.as_ptr().wrapping_add(ahead + 64 * line));
                }
            }
        }
    }
}

/// Takes each row's next inputs, and adds the block's share to its sums. Rows that go side by side hide latency.
#[inline(always)]
fn meet<L: Lanes, const V: usize>(
    l: L,
    block: &impl Block<L, V>,
    all_inputs: &mut &[Input],
    sums: &mut [[L::Floats; V]],
) {
    let inputs;
    (inputs, *all_inputs) = all_inputs.split_at(sums.len());
    let mut done = if const { V == 1 } { add_in_groups::<L, V, 4>(l, block, inputs, sums) } else { 0 };
    done += add_in_groups::<L, V, 2>(l, block, &inputs[done..], &mut sums[done..]);
    add_in_groups::<L, V, 1>(l, block, &inputs[done..], &mut sums[done..]);
}

/// Adds the block's share to as many rows as make whole groups of `R`, and gives their count.
#[inline(always)]
fn add_in_groups<L: Lanes, const V: usize, const R: usize>(
    l: L,
    block: &impl Block<L, V>,
    inputs: &[Input],
    sums: &mut [[L::Floats; V]],
) -> usize {
    for (inputs, sums) in inputs.as_chunks::<R>().0.iter().zip(sums.as_chunks_mut().0) {
        block.add_to(l, inputs, sums);
    }
    inputs.len() / R * R
}
