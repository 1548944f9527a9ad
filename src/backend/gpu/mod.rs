//! The back end that runs our own compute shaders, on any GPU that has Vulkan or Metal.
//!
//! A pass is first planned on the host (`plan/`), as a list of dispatches and a table. The `workspace` then hands both
//! to the device in one submission, and reads the wanted rows back.

mod adapter;
mod backend;
pub mod check;
mod device;
mod memory;
mod pipelines;
mod plan;
mod pool;
mod program;
mod room;
mod shaders;
#[cfg(test)]
pub mod tests;
#[cfg(not(target_vendor = "apple"))]
mod vulkan;
mod watchdog;
mod weights;
mod workspace;

pub use adapter::{Adapter, AdapterKind};
pub use backend::Gpu;
pub use device::Device;
pub use room::Demand;
pub use weights::GpuWeights;
