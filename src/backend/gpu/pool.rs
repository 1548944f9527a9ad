//! Numbered places of one size on a GPU, for pages or for states.
//!
//! A place's bytes are those that it has off the device, cut into parts. A *shelf* is a buffer with the same part of
//! every place, so a shader that works on one layer binds one buffer.

use super::device::{Buffer, Device, Purpose, out_of_memory};
use super::shaders::Access;
use super::weights::too_large;
use crate::error::Result;
use std::ops::Range;
use std::sync::Arc;
use wgpu::{BindGroup, CommandEncoder, MapMode};

/// Growing copies everything, so it adds a half, and at least as many places as take this much.
const LEAST_GROWTH_BYTES: usize = 256 << 20;
/// Unless that is more places than this.
const MOST_LEAST_GROWTH: usize = 64;

pub struct Pool {
    device: Arc<Device>,
    shelves: Vec<Shelf>,
    capacity: usize,
    free: Vec<usize>,
    /// A buffer can't be copied to itself, so a part goes through this.
    spare: Buffer,
    inbox: Buffer,
}

pub struct Shelf {
    /// Which of a place's bytes it has.
    pub part: Range<usize>,
    buffer: Buffer,
    pub reading: BindGroup,
    pub writing: BindGroup,
}

impl Pool {
    /// `parts` follow each other from 0.
    pub fn new(device: Arc<Device>, parts: Vec<Range<usize>>) -> Result<Self> {
        let most_bytes = device.limits().buffer_bytes;
        let largest_bytes = parts.iter().map(Range::len).max().unwrap_or(0);
        ensure!(largest_bytes <= most_bytes, too_large("a layer's K/V or state", largest_bytes, most_bytes));
        let place_bytes = parts.last().map_or(0, |part| part.end);
        Ok(Self {
            shelves: parts.into_iter().map(|part| Shelf::new(&device, part, 1)).collect::<Result<_>>()?,
            capacity: 1,
            free: vec![0],
            spare: device.buffer(Purpose::Storage, largest_bytes)?,
            inbox: device.buffer(Purpose::Inbox, place_bytes.min(most_bytes))?,
            device,
        })
    }

    /// The shelves that have these of a place's bytes.
    pub fn shelves(&self, bytes: Range<usize>) -> &[Shelf] {
        let [first, end] =
            [bytes.start, bytes.end].map(|at| self.shelves.partition_point(|shelf| shelf.part.start < at));
        &self.shelves[first..end]
    }

    /// A place with whatever it last held.
    pub fn take(&mut self) -> Result<usize> {
        if self.free.is_empty() {
            self.grow()?;
        }
        Ok(self.free.pop().expect("growing adds places"))
    }

    pub fn give_back(&mut self, place: usize) {
        self.free.push(place);
    }

    pub fn clear(&self, place: usize) -> Result<()> {
        let mut encoder = self.device.encoder();
        for shelf in &self.shelves {
            encoder.clear_buffer(&shelf.buffer, shelf.start_of(place), Some(shelf.part_bytes()));
        }
        self.send(encoder)
    }

    pub fn copy(&self, from: usize, to: usize) -> Result<()> {
        let mut encoder = self.device.encoder();
        for shelf in &self.shelves {
            encoder.copy_buffer_to_buffer(&shelf.buffer, shelf.start_of(from), &self.spare, 0, shelf.part_bytes());
            encoder.copy_buffer_to_buffer(&self.spare, 0, &shelf.buffer, shelf.start_of(to), shelf.part_bytes());
        }
        self.send(encoder)
    }

    pub fn write(&self, place: usize, bytes: &[u8]) -> Result<()> {
        let pieces = self
            .shelves
            .iter()
            .map(|shelf| (&shelf.buffer, shelf.start_of(place) as usize, &bytes[shelf.part.clone()]));
        self.device.upload(pieces)
    }

    /// Takes as many parts at a time as the inbox holds.
    pub fn read(&self, place: usize, out: &mut [u8]) -> Result<()> {
        let mut rest = &self.shelves[..];
        while let Some(first) = rest.first() {
            let start = first.part.start;
            let count = rest.partition_point(|shelf| (shelf.part.end - start) as u64 <= self.inbox.size());
            let shelves = rest.split_off(..count).expect("the count is of these shelves");
            let out = &mut out[start..shelves[count - 1].part.end];

            let mut encoder = self.device.encoder();
            for shelf in shelves {
                let at = (shelf.part.start - start) as u64;
                encoder.copy_buffer_to_buffer(
                    &shelf.buffer,
                    shelf.start_of(place),
                    &self.inbox,
                    at,
                    shelf.part_bytes(),
                );
            }
            let received = self.inbox.slice(..out.len() as u64);
            self.device.complete(encoder, &[(received, MapMode::Read)])?;
            out.copy_from_slice(&received.get_mapped_range().map_err(|cause| self.device.fail(cause))?);
            self.inbox.unmap();
        }
        Ok(())
    }

    /// Whatever uses the place next comes later in the device's queue, so this need not wait.
    fn send(&self, encoder: CommandEncoder) -> Result<()> {
        self.device.submit(encoder, &[]).map(drop)
    }

    /// A failure leaves every place as it was.
    fn grow(&mut self) -> Result<()> {
        let capacity = self.next_capacity();
        ensure!(capacity > self.capacity, out_of_memory());
        // An old shelf keeps its memory until its copy is done. With little to spare, only one is ever held twice.
        let is_tight = self.device.free_bytes() < (capacity * self.place_bytes()) as u64;
        for shelf in self.shelves.iter_mut().filter(|shelf| shelf.buffer.size() < shelf.start_of(capacity)) {
            let grown = Shelf::new(&self.device, shelf.part.clone(), capacity)?;
            let mut encoder = self.device.encoder();
            encoder.copy_buffer_to_buffer(&shelf.buffer, 0, &grown.buffer, 0, shelf.start_of(self.capacity));
            let copying = self.device.submit(encoder, &[])?;
            if is_tight {
                self.device.wait(&copying, &|| false)?;
            }
            *shelf = grown;
        }
        self.free.extend((self.capacity..capacity).rev());
        self.capacity = capacity;
        Ok(())
    }

    /// It leaves half of the spare memory to other pools.
    fn next_capacity(&self) -> usize {
        let largest_bytes = self.shelves.iter().map(|shelf| shelf.part.len()).max().unwrap_or(1);
        let wanted = (LEAST_GROWTH_BYTES / self.place_bytes()).clamp(1, MOST_LEAST_GROWTH).max(self.capacity / 2);
        let spare_bytes = (self.device.free_bytes() as usize).saturating_sub(self.capacity * largest_bytes);
        let affordable = (spare_bytes / self.place_bytes()).div_ceil(2);
        (self.capacity + wanted.min(affordable)).min(self.device.limits().buffer_bytes / largest_bytes)
    }

    /// It is never 0, so that it can be divided by.
    fn place_bytes(&self) -> usize {
        self.shelves.last().map_or(1, |shelf| shelf.part.end)
    }
}

impl Shelf {
    fn new(device: &Device, part: Range<usize>, capacity: usize) -> Result<Self> {
        let buffer = device.buffer(Purpose::Storage, capacity * part.len())?;
        let reading = device.bind_operand(&buffer, Access::Read)?;
        let writing = device.bind_operand(&buffer, Access::Write)?;
        Ok(Self { part, buffer, reading, writing })
    }

    fn part_bytes(&self) -> u64 {
        self.part.len() as u64
    }

    fn start_of(&self, place: usize) -> u64 {
        place as u64 * self.part_bytes()
    }
}
