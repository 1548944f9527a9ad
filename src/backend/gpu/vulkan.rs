//! What only Vulkan itself can tell about an adapter.

use ash::{ext, khr, vk};
use wgpu::hal::api::Vulkan;

pub struct Details {
    /// Of its largest heap.
    pub memory_bytes: u64,
    /// What other programs leave of that.
    pub available_bytes: u64,
    pub has_packed_dots: bool,
}

pub fn details(adapter: &wgpu::Adapter) -> Option<Details> {
    // SAFETY: the handles are only asked about, and nothing is destroyed.
    let adapter = unsafe { adapter.as_hal::<Vulkan>() }?;
    let capabilities = adapter.physical_device_capabilities();
    // Every version's way to ask for the budget came with 1.1.
    let version = adapter.shared_instance().instance_api_version().min(capabilities.properties().api_version);
    let has_budget = version >= vk::API_VERSION_1_1 && capabilities.supports_extension(ext::memory_budget::NAME);

    let instance = adapter.shared_instance().raw_instance();
    // SAFETY: the device is this instance's, and both live as long as `adapter`.
    let memory = unsafe { instance.get_physical_device_memory_properties(adapter.raw_physical_device()) };
    let heaps = memory.memory_heaps_as_slice().iter().enumerate();
    let own_heaps = heaps.filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let (index, heap) = own_heaps.max_by_key(|(_, heap)| heap.size)?;

    let mut available_bytes = heap.size;
    if has_budget {
        let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
        // SAFETY: as above, and the version and the extension were checked.
        unsafe { instance.get_physical_device_memory_properties2(adapter.raw_physical_device(), &mut properties) };
        available_bytes = budget.heap_budget[index].saturating_sub(budget.heap_usage[index]);
    }
    let has_packed_dots = capabilities.supports_extension(khr::shader_integer_dot_product::NAME);
    Some(Details { memory_bytes: heap.size, available_bytes, has_packed_dots })
}
