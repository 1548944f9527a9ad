//! The machine's GPUs: what each is, what it can do, and its limits.

use super::shaders::{Abilities, CALL_BYTES, THREADS, WIDE_THREADS, WORKGROUP_BYTES};
use crate::platform;
use std::cmp::Reverse;
use wgpu::{Backends, DeviceType, Features};

/// The workspace's four, and one of weights or pages.
const STORAGE_BUFFERS: u32 = 5;
/// The threads that trade values must be in one subgroup.
const LEAST_SUBGROUP: u32 = 8;
/// Some drivers compute a place in a buffer as a signed count of bytes.
const LARGEST_BUFFER_BYTES: u64 = i32::MAX as u64;

#[derive(Clone)]
pub struct Adapter {
    pub(super) raw: wgpu::Adapter,
    /// Its place in the list.
    pub number: usize,
    pub name: String,
    /// With its version.
    pub driver: String,
    pub kind: AdapterKind,
    /// What it lacks that no shader can do without.
    pub lack: Option<&'static str>,
    pub abilities: Abilities,
    pub limits: Limits,
    /// Some text of the shaders, and what this adapter runs in its place.
    #[cfg(test)]
    pub flaw: Option<[&'static str; 2]>,
}

/// From the likeliest to be fast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AdapterKind {
    /// It has memory of its own.
    Discrete,
    /// It shares the machine's.
    Integrated,
    /// A driver that runs on the processor.
    Software,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// All its memory.
    pub memory_bytes: u64,
    /// What other programs left of that when it was listed.
    pub available_bytes: u64,
    /// Of one buffer, which is also bound whole.
    pub buffer_bytes: usize,
    /// Workgroups along one side of a dispatch.
    pub grid: u32,
}

impl Adapter {
    /// All that there are, the best first. This loads their drivers, which is slow.
    pub fn list() -> Vec<Self> {
        let backends = Backends::VULKAN | Backends::METAL;
        let flags = wgpu::InstanceFlags::empty();
        let descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor { backends, flags, ..descriptor });
        let found = pollster::block_on(instance.enumerate_adapters(backends));

        let mut adapters: Vec<Self> = found.into_iter().map(Self::describe).collect();
        adapters.sort_by_key(|adapter| (adapter.lack.is_some(), adapter.kind, Reverse(adapter.limits.memory_bytes)));
        for (number, adapter) in adapters.iter_mut().enumerate() {
            adapter.number = number;
        }
        adapters
    }

    /// One under Metal counts as sharing the machine's, since the size of its own isn't known.
    pub fn has_own_memory(&self) -> bool {
        self.kind == AdapterKind::Discrete && !cfg!(target_vendor = "apple")
    }

    /// Stands for the chip and its driver, which together decide the bits of a shader's results.
    pub(super) fn identity(&self) -> String {
        let info = self.raw.get_info();
        format!("{} {:x}:{:x} {} {}", self.name, info.vendor, info.device, info.backend, self.driver)
    }

    fn describe(raw: wgpu::Adapter) -> Self {
        let info = raw.get_info();
        let limits = raw.limits();
        let kind = match info.device_type {
            DeviceType::DiscreteGpu | DeviceType::VirtualGpu => AdapterKind::Discrete,
            DeviceType::IntegratedGpu | DeviceType::Other => AdapterKind::Integrated,
            DeviceType::Cpu => AdapterKind::Software,
        };
        let Particulars { driver, memory_bytes, available_bytes, has_packed_dots } = Particulars::of(&raw, kind);
        let threads = limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x) as usize;
        let buffer_bytes = limits.max_buffer_size.min(limits.max_storage_buffer_binding_size).min(LARGEST_BUFFER_BYTES);

        // For Metal, `wgpu` reports the least size of any GPU, and Apple's own have 32. The self-check tells.
        let has_wide_subgroups = info.subgroup_min_size >= LEAST_SUBGROUP || info.backend == wgpu::Backend::Metal;

        let necessities = [
            (raw.features().contains(Features::IMMEDIATES), "push constants"),
            (limits.max_immediate_size as usize >= CALL_BYTES, "room for push constants"),
            (threads >= THREADS, "threads in a workgroup"),
            (limits.max_compute_workgroup_storage_size as usize >= WORKGROUP_BYTES, "workgroup memory"),
            (limits.max_storage_buffers_per_shader_stage >= STORAGE_BUFFERS, "storage buffers"),
        ];
        Self {
            number: 0,
            name: info.name,
            driver,
            kind,
            lack: necessities.into_iter().find(|(is_there, _)| !is_there).map(|(_, name)| name),
            abilities: Abilities {
                subgroups: raw.features().contains(Features::SUBGROUP) && has_wide_subgroups,
                packed_dots: has_packed_dots,
                halves: raw.features().contains(Features::SHADER_F16),
                wide_workgroups: threads >= WIDE_THREADS,
                tiles: true,
            },
            limits: Limits {
                memory_bytes,
                available_bytes,
                buffer_bytes: buffer_bytes as usize,
                grid: limits.max_compute_workgroups_per_dimension,
            },
            #[cfg(test)]
            flaw: None,
            raw,
        }
    }
}

/// What `wgpu` doesn't tell alike for Vulkan and Metal.
struct Particulars {
    driver: String,
    memory_bytes: u64,
    available_bytes: u64,
    has_packed_dots: bool,
}

impl Particulars {
    #[cfg(not(target_vendor = "apple"))]
    fn of(adapter: &wgpu::Adapter, kind: AdapterKind) -> Self {
        let info = adapter.get_info();
        let details = super::vulkan::details(adapter);
        let has_packed_dots = details.as_ref().is_some_and(|details| details.has_packed_dots);
        // A software driver takes what it needs of the machine's memory, whatever heap it reports.
        let (memory_bytes, available_bytes) = match details.filter(|_| kind != AdapterKind::Software) {
            Some(details) => (details.memory_bytes, details.available_bytes),
            None => (platform::memory_bytes(), platform::memory_bytes()),
        };
        Self { driver: format!("{} {}", info.driver, info.driver_info), memory_bytes, available_bytes, has_packed_dots }
    }

    /// Metal's driver is part of the system, which lets the GPU have about two thirds of the memory.
    #[cfg(target_vendor = "apple")]
    fn of(_: &wgpu::Adapter, _: AdapterKind) -> Self {
        let memory_bytes = platform::memory_bytes() / 3 * 2;
        let driver = format!("Metal {}", platform::system_version());
        Self { driver, memory_bytes, available_bytes: memory_bytes, has_packed_dots: false }
    }
}
