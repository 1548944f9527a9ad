//! How much of the machine this process may use.

use memmap2::{Mmap, MmapMut};

/// The machine's memory, or the container's share of it.
pub fn memory_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let total = match system.total_memory() {
        0 => u64::MAX,
        known => known,
    };
    system.cgroup_limits().map_or(total, |limits| limits.total_memory.min(total))
}

/// The physical cores, within the affinity mask and the container's quota.
pub fn usable_cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    num_cpus::get_physical().clamp(1, allowed)
}

/// A map that can ask for large pages. It is only advice: a refusal, or a system without them, costs some speed.
pub trait LargePages {
    fn ask_for_large_pages(&self) {}
}

impl LargePages for Mmap {
    #[cfg(target_os = "linux")]
    fn ask_for_large_pages(&self) {
        let _ = self.advise(memmap2::Advice::HugePage);
    }
}

impl LargePages for MmapMut {
    #[cfg(target_os = "linux")]
    fn ask_for_large_pages(&self) {
        let _ = self.advise(memmap2::Advice::HugePage);
    }
}

/// The processor's brand and model, or nothing if the system doesn't say.
pub fn processor_name() -> String {
    let only_processors = sysinfo::RefreshKind::nothing().with_cpu(Default::default());
    let system = sysinfo::System::new_with_specifics(only_processors);
    system.cpus().first().map_or("", sysinfo::Cpu::brand).into()
}
