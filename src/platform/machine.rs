//! How much of the machine this process may use.

use memmap2::{Mmap, MmapMut};

/// The machine's memory, or the container's share of it.
pub fn memory_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    match system.total_memory() {
        // It couldn't be read, and asking for the container's share would panic.
        0 => u64::MAX,
        total => system.cgroup_limits().map_or(total, |limits| limits.total_memory.min(total)),
    }
}

/// The physical cores, within the affinity mask and the container's quota.
pub fn usable_cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    num_cpus::get_physical().clamp(1, allowed)
}

/// How many files and sockets may be open at once.
#[cfg(feature = "serve")]
pub fn descriptor_limit() -> u64 {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX)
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

/// The vector extensions that this processor has, of those by which numerical libraries choose their kernels.
pub fn processor_features() -> Vec<&'static str> {
    #[allow(unused_macros, reason = "other processors have none to detect")]
    macro_rules! detected {
        ($is_there:ident: $($name:tt)*) => { [$(($name, std::arch::$is_there!($name))),*] };
    }
    #[cfg(target_arch = "x86_64")]
    let features = detected!(is_x86_feature_detected:
        "avx" "avx2" "fma" "f16c" "avxvnni" "avx512f" "avx512bw" "avx512vl" "avx512bf16" "avx512vnni");
    #[cfg(target_arch = "aarch64")]
    let features = detected!(is_aarch64_feature_detected: "dotprod" "i8mm" "fp16" "bf16");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let features: [(&str, bool); 0] = [];
    features.into_iter().filter_map(|(name, is_there)| is_there.then_some(name)).collect()
}

/// The system's own version, which on a Mac is also that of the GPU's driver.
#[cfg(target_vendor = "apple")]
pub fn system_version() -> String {
    sysinfo::System::os_version().unwrap_or_default()
}

/// Whether the system offers a GPU at all. It answers at once, where asking the drivers loads them all.
pub fn may_have_gpu() -> bool {
    if !cfg!(target_os = "linux") {
        return true;
    }
    // NVIDIA's own driver, Windows' Linux subsystem, and then every other.
    let has_own_node = ["/dev/nvidiactl", "/dev/dxg"].iter().any(|node| std::path::Path::new(node).exists());
    let mut nodes = std::fs::read_dir("/dev/dri").into_iter().flatten().flatten();
    has_own_node || nodes.any(|node| node.file_name().to_string_lossy().starts_with("renderD"))
}

/// Mesa has a layer that puts the desktop's GPU first, and that prints an error where there is no desktop to ask.
/// This must be the first thing that a process does.
#[cfg(feature = "cli")]
pub fn quieten_gpu_drivers() {
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread has been started, so none reads the environment.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
}
