//! Which instruction sets may be used. One that has never been tested on hardware must first give the plain one's
//! bits, on a small sample of every kernel.

use super::InstructionSet;
use super::attention::{self, Attention, Run};
use super::delta::{Delta, Gates};
use super::format::Format;
use super::matmul;
use super::pack::{Packed, Shape};
use super::page::{KvFormat, PAGE_TOKENS, Section};
use super::pool::Pool;
use super::rowwise::{self, Activation};
use super::scalar::Scalar;
use std::ops::Range;
use std::sync::LazyLock;

/// Enough for each size of group that a product takes rows in.
const ROWS: usize = 7;

impl InstructionSet {
    /// The fastest set that may be used.
    pub fn fastest() -> Self {
        static FASTEST: LazyLock<InstructionSet> =
            LazyLock::new(|| first_trusted(InstructionSet::available(), sample).expect("the plain set is trusted"));
        *FASTEST
    }

    pub fn is_trusted(self) -> bool {
        first_trusted(vec![self], sample).is_some()
    }

    fn is_tested_on_hardware(self) -> bool {
        match self {
            Self::Scalar(_) => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) | Self::AvxVnni(_) | Self::Avx512(_) => true,
            #[cfg(test)]
            Self::WideScalar(_) => false,
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) | Self::I8mm(_) => false,
        }
    }
}

pub(super) fn first_trusted(
    sets: Vec<InstructionSet>,
    sample: fn(InstructionSet) -> Vec<u32>,
) -> Option<InstructionSet> {
    sets.into_iter().find(|&set| set.is_tested_on_hardware() || sample(set) == sample(InstructionSet::Scalar(Scalar)))
}

/// The bits of what each kernel gives for some fixed inputs.
pub(super) fn sample(set: InstructionSet) -> Vec<u32> {
    let mut sampler = Sampler { set, pool: Pool::new(1), random: fastrand::Rng::with_seed(1) };
    let mut results = Format::ALL.map(|format| sampler.products(format)).concat();
    results.extend(sampler.attention(KvFormat::F16));
    results.extend(sampler.attention(KvFormat::Q8));
    results.extend(sampler.recurrence());
    results.extend(sampler.rowwise());
    results.into_iter().map(f32::to_bits).collect()
}

struct Sampler {
    set: InstructionSet,
    pool: Pool,
    random: fastrand::Rng,
}

impl Sampler {
    fn noise(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.random.f32() * 2.0 - 1.0).collect()
    }

    /// Some rows together, and then the first alone.
    fn products(&mut self, format: Format) -> Vec<f32> {
        let shape = Shape { format, outputs: 16, inputs: format.unit_weights() };
        let mut bytes: Vec<u8> = (0..shape.bytes()).map(|_| self.random.u8(..)).collect();
        // Exponents are in the odd bytes. Scales must be finite, and float weights of like sizes, so that each counts.
        let least_exponent = if format.is_float() { 0x3c } else { 0 };
        for byte in bytes.iter_mut().skip(1).step_by(2) {
            *byte = *byte & !0x40 | least_exponent;
        }
        if format == Format::MXFP4 {
            // Each panel is one unit, which begins with its lanes' exponents.
            for panel in bytes.chunks_exact_mut(shape.panel_bytes()) {
                panel[..Shape::PANEL_OUTPUTS].fill_with(|| self.random.u8(..4));
            }
        }
        let matrix = Packed { shape, bytes: &bytes };
        let rows = self.noise(ROWS * shape.inputs);
        let mut out = vec![0.0; (ROWS + 1) * shape.outputs];
        let (together, alone) = out.split_at_mut(ROWS * shape.outputs);
        let mut scratch = matmul::Scratch::default();
        matmul::multiply(self.set, &mut self.pool, &mut scratch, &rows, [matrix], [together]);
        matmul::multiply(self.set, &mut self.pool, &mut scratch, &rows[..shape.inputs], [matrix], [alone]);
        out
    }

    fn attention(&mut self, format: KvFormat) -> Vec<f32> {
        let section = Section { offset: 0, heads: 1, head_dim: 40, format };
        let mut page = vec![0; section.bytes()];
        let keys = self.noise(PAGE_TOKENS * section.width());
        let values = self.noise(PAGE_TOKENS * section.width());
        section.write(self.set, &mut page, 0, &keys, &values);

        let attention = Attention { section, query_heads: 1, scale: 1.0, window: usize::MAX };
        let queries = self.noise(ROWS * section.width());
        let mut out = vec![0.0; queries.len()];
        let runs = |index| (index == 0).then_some(LastRows(&page));
        let queries = attention::Queries { rows: &queries, sinks: Some(&queries[..attention.query_heads]) };
        attention.apply(self.set, &mut self.pool, &mut attention::Scratch::default(), runs, queries, &mut out);
        out
    }

    fn recurrence(&mut self) -> Vec<f32> {
        let shape = Delta { key_heads: 1, value_heads: 1, key_dim: 8, value_dim: 72, taps: 2, cycled: false };
        let filter = self.noise(shape.taps * shape.channels());
        let mut state = self.noise(shape.state_len());
        let mut row = self.noise(shape.channels());
        let mut out = vec![0.0; shape.value_width()];
        shape.convolve(self.set, &mut self.pool, &filter, &mut state, &mut row);
        shape.recur(self.set, &mut self.pool, &mut state, &row, |_, _| Gates::new(0.5, 0.5, -1.0, 0.0), &mut out);
        out
    }

    fn rowwise(&mut self) -> Vec<f32> {
        let x = self.noise(20);
        let mut out = vec![0.0; x.len()];
        rowwise::rms_norm(self.set, &x, &x, 1e-5, &mut out);
        rowwise::gate(self.set, Activation::Gelu, &mut out, &x);
        rowwise::soft_cap(self.set, 2.0, &mut out);
        out
    }
}

/// The last rows of a sequence that is one page long.
struct LastRows<'a>(&'a [u8]);

impl Run for LastRows<'_> {
    fn positions(&self) -> Range<usize> {
        PAGE_TOKENS - ROWS..PAGE_TOKENS
    }

    fn page(&self, _index: usize) -> &[u8] {
        self.0
    }
}
