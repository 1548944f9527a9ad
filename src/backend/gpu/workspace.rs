//! The buffers and pipelines that passes run with. They are all made beforehand, and a pass is one submission.

use super::device::{Buffer, Device, Purpose, Submission};
use super::program::Program;
use super::room::Room;
use super::shaders::{Shader, WORD_BYTES};
use super::weights::GpuWeights;
use crate::error::Result;
use crate::kernels::format::BLOCK;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use wgpu::{BindGroup, CommandEncoder, ComputePipeline, MapMode};

/// What `shaders/base/emit.wgsl` writes for each block of a row.
const CODE_WORDS: usize = 12;
/// Serial numbers go round below this, so that a float holds them.
const SERIALS: u32 = 1 << 24;

pub struct Workspace {
    device: Arc<Device>,
    pipelines: HashMap<Shader, ComputePipeline>,
    bindings: BindGroup,
    rows: Buffer,
    _codes: Buffer,
    table: Buffer,
    /// Mapped between passes.
    outbox: Buffer,
    /// A pass's serial number, and then its result.
    inbox: Buffer,
    serial: u32,
    /// A pass that was abandoned, and that may still be running.
    unfinished: Option<Submission>,
}

impl Workspace {
    pub fn new(weights: &GpuWeights, room: &Room, shaders: impl IntoIterator<Item = Shader>) -> Result<Self> {
        let device = weights.device.clone();
        let shaders = shaders.into_iter().chain([Shader::Stamp]);
        let compiled = shaders.map(|shader| Ok((shader, device.pipeline(shader, weights.abilities)?)));
        let buffer = |purpose, words: usize| device.buffer(purpose, words * WORD_BYTES);
        let rows = buffer(Purpose::Storage, room.partials_at() + room.partial_words)?;
        let codes = buffer(Purpose::Storage, room.partials_at() / BLOCK * CODE_WORDS)?;
        let table = buffer(Purpose::Storage, room.table_words())?;
        Ok(Self {
            pipelines: compiled.collect::<Result<_>>()?,
            bindings: device.bind_workspace([&rows, &codes, &table, &weights.vectors])?,
            rows,
            _codes: codes,
            table,
            outbox: buffer(Purpose::Outbox, room.table_words())?,
            inbox: buffer(Purpose::Inbox, 1 + room.result_words())?,
            serial: 0,
            unfinished: None,
            device,
        })
    }

    /// Waits for any pass that was abandoned.
    pub fn settle(&mut self, abandon: &dyn Fn() -> bool) -> Result<()> {
        if let Some(submission) = &self.unfinished {
            self.device.wait(submission, abandon)?;
            self.unfinished = None;
            self.inbox.unmap();
        }
        Ok(())
    }

    /// Runs the program on a settled workspace, and shows `read` these words of the activations.
    pub fn run(
        &mut self,
        program: &mut Program,
        result: Range<usize>,
        abandon: &dyn Fn() -> bool,
        read: impl FnOnce(&[f32]),
    ) -> Result<()> {
        self.device.check()?;
        // Metal reports a submission as done even if it was killed, so the last dispatch leaves proof.
        self.serial = (self.serial + 1) % SERIALS;
        let stamp = self.serial as f32;
        program.push(Shader::Stamp, None, stamp, [1, 1, 1]);

        let mut encoder = self.device.encoder();
        self.send_table(&program.table, &mut encoder)?;
        self.record(program, &mut encoder);
        let [stamp_bytes, result_at, result_bytes] =
            [1, result.start, result.len()].map(|words| (words * WORD_BYTES) as u64);
        encoder.copy_buffer_to_buffer(&self.rows, 0, &self.inbox, 0, stamp_bytes);
        encoder.copy_buffer_to_buffer(&self.rows, result_at, &self.inbox, stamp_bytes, result_bytes);

        let received = self.inbox.slice(..stamp_bytes + result_bytes);
        let maps = [(self.outbox.slice(..), MapMode::Write), (received, MapMode::Read)];
        let submission = self.unfinished.insert(self.device.submit(encoder, &maps)?);
        self.device.wait(submission, abandon)?;
        self.unfinished = None;

        let bytes = received.get_mapped_range().map_err(|cause| self.device.fail(cause))?;
        let values: &[f32] = bytemuck::cast_slice(&bytes);
        ensure!(values[0] == stamp, self.device.fail("it gave up in the middle of its work"));
        read(&values[1..]);
        drop(bytes);
        self.inbox.unmap();
        Ok(())
    }

    fn send_table(&self, table: &[u32], encoder: &mut CommandEncoder) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(table);
        let mapped = self.outbox.get_mapped_range_mut(..bytes.len() as u64);
        mapped.map_err(|cause| self.device.fail(cause))?.copy_from_slice(bytes);
        self.outbox.unmap();
        encoder.copy_buffer_to_buffer(&self.outbox, 0, &self.table, 0, bytes.len() as u64);
        Ok(())
    }

    fn record(&self, program: &Program, encoder: &mut CommandEncoder) {
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        pass.set_bind_group(0, &self.bindings, &[]);
        for dispatch in &program.dispatches {
            pass.set_pipeline(&self.pipelines[&dispatch.shader]);
            if let Some(operand) = &dispatch.operand {
                pass.set_bind_group(1, operand, &[]);
            }
            pass.set_immediates(0, bytemuck::bytes_of(&dispatch.call));
            let [x, y, z] = dispatch.grid;
            pass.dispatch_workgroups(x, y, z);
        }
        #[cfg(test)]
        {
            self.device.counts.lock().unwrap().dispatches += program.dispatches.len();
        }
    }
}
