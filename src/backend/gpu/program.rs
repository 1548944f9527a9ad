//! All that the device is told for one pass: the dispatches in order, and a table that they read.

use super::shaders::{CALL_BYTES, Shader, WORD_BYTES};
use bytemuck::Pod;
use wgpu::BindGroup;

/// In place of a place.
pub const NONE: u32 = u32::MAX;
/// A call is the first workgroup's place in the grid, padded to four words, and then the arguments.
const ORIGIN_WORDS: usize = 4;

pub type Call = [u32; CALL_BYTES / WORD_BYTES];

pub struct Program {
    pub dispatches: Vec<Dispatch>,
    pub table: Vec<u32>,
    /// The most workgroups along one side of a dispatch.
    longest_side: usize,
}

pub struct Dispatch {
    pub shader: Shader,
    pub operand: Option<BindGroup>,
    pub call: Call,
    pub grid: [u32; 3],
}

impl Program {
    pub fn new(longest_side: u32) -> Self {
        Self { dispatches: Vec::new(), table: Vec::new(), longest_side: longest_side as usize }
    }

    pub fn clear(&mut self) {
        self.dispatches.clear();
        self.table.clear();
    }

    /// Appends to the table, and gives the place of the first word.
    pub fn tell(&mut self, words: impl IntoIterator<Item = u32>) -> u32 {
        let at = self.table.len() as u32;
        self.table.extend(words);
        at
    }

    /// `args` mirror the shader's `Args`. A grid that is too large for the adapter takes several dispatches.
    pub fn push(&mut self, shader: Shader, operand: Option<&BindGroup>, args: impl Pod, grid: [usize; 3]) {
        let mut call = Call::default();
        let args = bytemuck::cast_slice(bytemuck::bytes_of(&args));
        call[ORIGIN_WORDS..][..args.len()].copy_from_slice(args);

        let side = self.longest_side;
        let runs = |len: usize| (0..len).step_by(side).map(move |start| (start as u32, side.min(len - start) as u32));
        for (z, depth) in runs(grid[2]) {
            for (y, height) in runs(grid[1]) {
                for (x, width) in runs(grid[0]) {
                    call[..3].copy_from_slice(&[x, y, z]);
                    self.dispatches.push(Dispatch {
                        shader,
                        operand: operand.cloned(),
                        call,
                        grid: [width, height, depth],
                    });
                }
            }
        }
    }
}
