//! How shaders are bound to their buffers, and compiled.

use super::shaders::{Access, CALL_BYTES};
use wgpu::{BindGroup, BindGroupLayout, Buffer, ComputePipeline};

/// Group 0 is the workspace, as `shaders/base/bindings.wgsl` has it. Group 1 is a shader's operand, if it has one.
pub struct Layouts {
    workspace: BindGroupLayout,
    reading: BindGroupLayout,
    writing: BindGroupLayout,
}

impl Layouts {
    pub fn new(device: &wgpu::Device) -> Self {
        Self {
            workspace: layout(device, &[Access::Write, Access::Write, Access::Read, Access::Read]),
            reading: layout(device, &[Access::Read]),
            writing: layout(device, &[Access::Write]),
        }
    }

    /// `buffers` are the rows, their codes, the table and the vectors.
    pub fn bind_workspace(&self, device: &wgpu::Device, buffers: [&Buffer; 4]) -> BindGroup {
        bind(device, &self.workspace, &buffers)
    }

    pub fn bind_operand(&self, device: &wgpu::Device, buffer: &Buffer, access: Access) -> BindGroup {
        bind(device, self.operand(access), &[buffer])
    }

    pub fn compile(&self, device: &wgpu::Device, label: &str, source: &str, access: Option<Access>) -> ComputePipeline {
        // Guards on loops and divisions keep a driver from unrolling and from folding constants.
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            int_div_checks: false,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        let module =
            wgpu::ShaderModuleDescriptor { label: Some(label), source: wgpu::ShaderSource::Wgsl(source.into()) };
        // SAFETY: every loop of ours counts up to a bound, and every divisor is a size, which is never 0.
        let module = unsafe { device.create_shader_module_trusted(module, checks) };

        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&self.workspace), access.map(|access| self.operand(access))],
            immediate_size: CALL_BYTES as u32,
        });
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(label),
            layout: Some(&layout),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    }

    fn operand(&self, access: Access) -> &BindGroupLayout {
        match access {
            Access::Read => &self.reading,
            Access::Write => &self.writing,
        }
    }
}

fn layout(device: &wgpu::Device, buffers: &[Access]) -> BindGroupLayout {
    let entry = |(binding, access): (u32, &Access)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: matches!(access, Access::Read) },
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..).zip(buffers).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}

fn bind(device: &wgpu::Device, layout: &BindGroupLayout, buffers: &[&Buffer]) -> BindGroup {
    let entry =
        |(binding, buffer): (u32, _)| wgpu::BindGroupEntry { binding, resource: Buffer::as_entire_binding(buffer) };
    let entries: Vec<_> = (0..).zip(buffers.iter().copied()).map(entry).collect();
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}
