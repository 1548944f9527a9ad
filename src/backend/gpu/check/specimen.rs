//! Random weights, the same each time, and both back ends set up on them.

use crate::backend::cpu::{Cpu, PackedWeights, SharedPool};
use crate::backend::gpu::device::Device;
use crate::backend::gpu::shaders::Abilities;
use crate::backend::gpu::weights::GpuWeights;
use crate::backend::{
    Encoding, Format, InstructionSet, Layout, Matrix, MatrixId, Pattern, Place, RowOrder, Storage, VectorId,
};
use crate::error::Result;
use crate::notice::Observer;
use half::{bf16, f16};
use memmap2::MmapMut;
use std::sync::Arc;

/// Of MXFP4's scales, which are about those of the other formats.
const MXFP4_EXPONENTS: std::ops::Range<u8> = 112..116;
/// Half of these are too small to be normal F16s, as many of a real model's are.
const SCALES: std::ops::Range<f32> = 2e-5..1e-4;

pub struct Specimen {
    random: fastrand::Rng,
    matrices: Vec<Matrix>,
    pub layout: Layout,
}

pub struct Placed {
    packed: Arc<PackedWeights>,
    pool: SharedPool,
    pub on_gpu: Arc<GpuWeights>,
    pub layout: Arc<Layout>,
}

impl Specimen {
    pub fn new() -> Self {
        Self { random: fastrand::Rng::with_seed(1), matrices: Vec::new(), layout: Layout::default() }
    }

    /// Of values from `least` to `most`.
    pub fn vector(&mut self, len: usize, least: f32, most: f32) -> VectorId {
        let values = (0..len).map(|_| least + self.random.f32() * (most - least)).collect();
        self.layout.vectors.push(values);
        VectorId(self.layout.vectors.len() - 1)
    }

    /// Float weights are from -1 to 1, and quantized ones much smaller.
    pub fn matrix(&mut self, format: Format, outputs: usize, inputs: usize) -> Result<MatrixId> {
        let no_memory = |cause| error!(Memory, "no memory to check the GPU ({cause})");
        let mut bytes = MmapMut::map_anon(outputs * format.row_bytes(inputs)).map_err(no_memory)?;
        for unit in bytes.chunks_exact_mut(format.unit_bytes()) {
            self.fill(format, unit);
        }
        let start = Place { file: bytes.make_read_only().map_err(no_memory)?.into(), offset: 0 };
        Ok(self.add(Storage { start, encoding: Encoding::Rows }, format, outputs, inputs))
    }

    /// Another with the same weights, which will have a place of its own.
    pub fn copy_of(&mut self, matrix: MatrixId) -> MatrixId {
        let Matrix { ref storage, format, outputs, inputs, .. } = self.matrices[matrix.0];
        self.add(storage.clone(), format, outputs, inputs)
    }

    pub fn place(self, device: &Arc<Device>, abilities: Abilities, threads: usize) -> Result<Placed> {
        let pool = SharedPool::new().with_threads(threads);
        let nobody = Observer::default();
        let packed = PackedWeights::load(&self.matrices, None, &pool, &nobody)?;
        let on_gpu = GpuWeights::upload(device.clone(), abilities, &packed, &self.layout, &nobody)?;
        Ok(Placed { packed: packed.into(), pool, on_gpu: on_gpu.into(), layout: self.layout.into() })
    }

    fn add(&mut self, storage: Storage, format: Format, outputs: usize, inputs: usize) -> MatrixId {
        let order = RowOrder { first: 0, pattern: Pattern::Plain };
        self.matrices.push(Matrix { name: String::new(), storage, stored: format, format, inputs, outputs, order });
        MatrixId(self.matrices.len() - 1)
    }

    fn fill(&mut self, format: Format, unit: &mut [u8]) {
        let weight = self.random.f32() * 2.0 - 1.0;
        self.random.fill(unit);
        match format {
            Format::F32 => unit.copy_from_slice(&weight.to_le_bytes()),
            Format::F16 => unit.copy_from_slice(&f16::from_f32(weight).to_le_bytes()),
            Format::BF16 => unit.copy_from_slice(&bf16::from_f32(weight).to_le_bytes()),
            Format::MXFP4 => unit[0] = self.random.u8(MXFP4_EXPONENTS),
            _ => {
                for &at in format.scale_places() {
                    let scale = SCALES.start + self.random.f32() * (SCALES.end - SCALES.start);
                    unit[at..at + 2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
                }
            }
        }
    }
}

impl Placed {
    pub fn cpu(&self) -> Cpu {
        Cpu::new(self.packed.clone(), self.layout.clone(), InstructionSet::fastest(), self.pool.clone())
    }
}
