//! An open adapter: everything that is made on it or sent to it goes through here, and its failures become our errors.
//!
//! A buffer that there is no memory for is an error of one call. Any other failure is for good, and fails every later
//! call.

use super::adapter::{Adapter, Limits};
use super::pipelines::Layouts;
use super::shaders::{Abilities, Access, Shader};
use crate::error::{Error, Result, Setting};
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;
use wgpu::{BindGroup, BufferUsages, CommandEncoder, ComputePipeline, ErrorFilter, Features, MapMode};

/// How often a wait looks up to see if it is still wanted.
const WAIT_SLICE: Duration = Duration::from_millis(20);
/// The most that is on its way to the device at once, since that is held twice.
const UPLOAD_BYTES: usize = 32 << 20;

static OPEN: Mutex<Vec<Weak<Device>>> = Mutex::new(Vec::new());

pub struct Device {
    pub adapter: Adapter,
    raw: wgpu::Device,
    queue: wgpu::Queue,
    layouts: Layouts,
    /// By their source.
    pipelines: Mutex<HashMap<String, ComputePipeline>>,
    fault: Arc<OnceLock<String>>,
    held_bytes: Arc<AtomicU64>,
    #[cfg(test)]
    pub counts: Mutex<super::tests::Counts>,
}

/// Counts against the device's memory until it is dropped.
pub struct Buffer {
    raw: wgpu::Buffer,
    held_bytes: Arc<AtomicU64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Storage,
    /// The host writes it. It begins mapped.
    Outbox,
    /// The host reads it.
    Inbox,
}

/// Work that the device has been given. Each thing that it ends with reports here, and then hangs up.
pub struct Submission(Receiver<Result<(), wgpu::BufferAsyncError>>);

/// Adds to one of the counts that tests read.
macro_rules! count {
    ($device:expr, $what:ident) => {
        #[cfg(test)]
        {
            $device.counts.lock().unwrap().$what += 1;
        }
    };
}

impl Device {
    /// The one that the process has open on this adapter, so that its models know of each other's memory.
    pub fn shared(adapter: &Adapter) -> Result<Arc<Self>> {
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(device) = working(&open, adapter.number) {
            return Ok(device);
        }
        let device = Self::open(adapter.clone())?;
        open.retain(|device| device.strong_count() > 0);
        open.push(Arc::downgrade(&device));
        Ok(device)
    }

    /// The shared one on the adapter with this number, which saves listing the adapters again.
    pub fn if_open(number: usize) -> Option<Arc<Self>> {
        working(&OPEN.lock().unwrap_or_else(PoisonError::into_inner), number)
    }

    pub fn open(adapter: Adapter) -> Result<Arc<Self>> {
        let refusal = |cause: &dyn std::fmt::Display| {
            error!(Device, "can't use the GPU {} ({cause})", adapter.name)
                .with_hint(phrase!["update its driver, or use ", Setting::Device, " cpu"])
                .about(Setting::Device)
        };
        if let Some(lack) = adapter.lack {
            return Err(refusal(&format_args!("it lacks {lack}")));
        }
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.raw.features()
                & (Features::IMMEDIATES | Features::SUBGROUP | Features::SHADER_F16),
            required_limits: required_limits(&adapter),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (raw, queue) =
            pollster::block_on(adapter.raw.request_device(&descriptor)).map_err(|cause| refusal(&cause))?;

        let fault: Arc<OnceLock<String>> = Arc::default();
        let (when_lost, when_wrong) = (fault.clone(), fault.clone());
        raw.set_device_lost_callback(move |_, cause| drop(when_lost.set(format!("it was lost. {cause}"))));
        raw.on_uncaptured_error(Arc::new(move |cause| drop(when_wrong.set(cause.to_string()))));
        Ok(Arc::new(Self {
            adapter,
            layouts: Layouts::new(&raw),
            raw,
            queue,
            pipelines: Mutex::default(),
            fault,
            held_bytes: Arc::default(),
            #[cfg(test)]
            counts: Mutex::default(),
        }))
    }

    /// Fails once the device has.
    pub fn check(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |cause| Err(self.failure(cause)))
    }

    pub fn free_bytes(&self) -> u64 {
        self.limits().available_bytes.saturating_sub(self.held_bytes.load(Relaxed))
    }

    pub(super) fn limits(&self) -> Limits {
        self.adapter.limits
    }

    /// It holds zeros.
    pub(super) fn buffer(&self, purpose: Purpose, bytes: usize) -> Result<Buffer> {
        // An empty buffer can't be bound, and some are bound as vectors of four words.
        let size = bytes.max(1).next_multiple_of(16) as u64;
        ensure!(size <= self.free_bytes() && size <= self.limits().buffer_bytes as u64, out_of_memory());
        let usage = match purpose {
            Purpose::Storage => BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            Purpose::Outbox => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            Purpose::Inbox => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        };
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let raw = self.taking_memory(|| self.raw.create_buffer(&descriptor))?;
        count!(self, buffers);
        self.held_bytes.fetch_add(size, Relaxed);
        let buffer = Buffer { raw, held_bytes: self.held_bytes.clone() };
        if purpose == Purpose::Outbox {
            self.complete(self.encoder(), &[(buffer.slice(..), MapMode::Write)])?;
        }
        Ok(buffer)
    }

    pub(super) fn bind_workspace(&self, buffers: [&Buffer; 4]) -> Result<BindGroup> {
        count!(self, bind_groups);
        self.taking_memory(|| self.layouts.bind_workspace(&self.raw, buffers.map(Buffer::deref)))
    }

    pub(super) fn bind_operand(&self, buffer: &Buffer, access: Access) -> Result<BindGroup> {
        count!(self, bind_groups);
        self.taking_memory(|| self.layouts.bind_operand(&self.raw, buffer, access))
    }

    /// A shader that the driver refuses leaves the device in order.
    pub(super) fn pipeline(&self, shader: Shader, abilities: Abilities) -> Result<ComputePipeline> {
        let source = shader.source(abilities);
        #[cfg(test)]
        let source = self.adapter.flaw.iter().fold(source, |source, [right, wrong]| source.replace(right, wrong));
        let mut pipelines = self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = pipelines.get(&source) {
            return Ok(pipeline.clone());
        }
        count!(self, pipelines);
        let label = format!("{shader:?}");
        let invalid = self.raw.push_error_scope(ErrorFilter::Validation);
        let refused = self.raw.push_error_scope(ErrorFilter::Internal);
        let pipeline = self.taking_memory(|| self.layouts.compile(&self.raw, &label, &source, shader.access()))?;
        if let Some(cause) =
            [refused, invalid].map(|scope| pollster::block_on(scope.pop())).into_iter().flatten().next()
        {
            return Err(error!(Device, "its driver refused the shader {label} ({})", one_line(&cause.to_string())));
        }
        Ok(pipelines.entry(source).or_insert(pipeline).clone())
    }

    /// Writes each of `pieces` at its place in its buffer, and waits for that.
    pub(super) fn upload<'a>(&self, pieces: impl IntoIterator<Item = (&'a Buffer, usize, &'a [u8])>) -> Result<()> {
        let mut waiting_bytes = 0;
        for (buffer, start, bytes) in pieces {
            for (at, bytes) in (start..).step_by(UPLOAD_BYTES).zip(bytes.chunks(UPLOAD_BYTES)) {
                if waiting_bytes >= UPLOAD_BYTES {
                    self.complete(self.encoder(), &[])?;
                    waiting_bytes = 0;
                }
                self.taking_memory(|| self.queue.write_buffer(buffer, at as u64, bytes))?;
                waiting_bytes += bytes.len();
            }
        }
        self.complete(self.encoder(), &[])
    }

    pub(super) fn encoder(&self) -> CommandEncoder {
        self.raw.create_command_encoder(&wgpu::CommandEncoderDescriptor::default())
    }

    /// The device takes its work in order. After this work, `maps` are the host's until they are unmapped.
    pub(super) fn submit(&self, encoder: CommandEncoder, maps: &[(wgpu::BufferSlice, MapMode)]) -> Result<Submission> {
        self.check()?;
        count!(self, submissions);
        let (reporter, reports) = mpsc::channel();
        for (slice, mode) in maps {
            let reporter = reporter.clone();
            let bytes = slice.offset()..slice.offset() + slice.size();
            encoder.map_buffer_on_submit(slice.buffer(), *mode, bytes, move |outcome| drop(reporter.send(outcome)));
        }
        encoder.on_submitted_work_done(move || drop(reporter));
        self.queue.submit([encoder.finish()]);
        self.check()?;
        Ok(Submission(reports))
    }

    /// If `abandon` ends the wait, the work goes on, and can be waited for again.
    pub(super) fn wait(&self, submission: &Submission, abandon: &dyn Fn() -> bool) -> Result<()> {
        // `wgpu::Device::poll` panics if the device is lost.
        let core = self.raw.as_core().expect("a native device has a core");
        loop {
            self.check()?;
            match submission.0.try_recv() {
                Ok(Ok(())) => continue,
                Ok(Err(cause)) => return Err(self.fail(cause)),
                Err(TryRecvError::Disconnected) => return Ok(()),
                Err(TryRecvError::Empty) if abandon() => return Err(Error::interrupted()),
                Err(TryRecvError::Empty) => {}
            }
            if let Err(cause) =
                core.poll(wgpu::wgt::PollType::Wait { submission_index: None, timeout: Some(WAIT_SLICE) })
                && cause.to_poll_error().is_none()
            {
                return Err(self.fail(cause));
            }
        }
    }

    /// Submits and waits.
    pub(super) fn complete(&self, encoder: CommandEncoder, maps: &[(wgpu::BufferSlice, MapMode)]) -> Result<()> {
        self.wait(&self.submit(encoder, maps)?, &|| false)
    }

    /// Gives the device up.
    pub(super) fn fail(&self, cause: impl ToString) -> Error {
        self.failure(self.fault.get_or_init(|| cause.to_string()))
    }

    #[cfg(test)]
    pub fn lose(&self) {
        self.raw.destroy();
    }

    fn failure(&self, cause: &str) -> Error {
        error!(Device, "the GPU {} has stopped working ({})", self.adapter.name, one_line(cause)).with_hint(phrase![
            "start again, and if it recurs, use ",
            Setting::Device,
            " cpu"
        ])
    }

    fn taking_memory<T>(&self, make: impl FnOnce() -> T) -> Result<T> {
        let scope = self.raw.push_error_scope(ErrorFilter::OutOfMemory);
        let made = make();
        ensure!(pollster::block_on(scope.pop()).is_none(), out_of_memory());
        self.check()?;
        Ok(made)
    }
}

impl Deref for Buffer {
    type Target = wgpu::Buffer;

    fn deref(&self) -> &wgpu::Buffer {
        &self.raw
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.held_bytes.fetch_sub(self.raw.size(), Relaxed);
    }
}

fn working(open: &[Weak<Device>], number: usize) -> Option<Arc<Device>> {
    open.iter().filter_map(Weak::upgrade).find(|device| device.adapter.number == number && device.check().is_ok())
}

/// The adapter's own, but no more than we keep to, so that `wgpu` holds us to those.
fn required_limits(adapter: &Adapter) -> wgpu::Limits {
    let own = adapter.raw.limits();
    let threads =
        if adapter.abilities.wide_workgroups { super::shaders::WIDE_THREADS } else { super::shaders::THREADS };
    wgpu::Limits {
        max_buffer_size: adapter.limits.buffer_bytes as u64,
        max_storage_buffer_binding_size: adapter.limits.buffer_bytes as u64,
        max_compute_workgroups_per_dimension: adapter.limits.grid,
        max_compute_invocations_per_workgroup: threads as u32,
        max_compute_workgroup_storage_size: super::shaders::WORKGROUP_BYTES as u32,
        ..own
    }
}

pub(super) fn out_of_memory() -> Error {
    let hint = phrase!["close programs that use it, lower ", Setting::Context, ", or use ", Setting::Device, " cpu"];
    error!(Memory, "the GPU is out of memory").with_hint(hint)
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
