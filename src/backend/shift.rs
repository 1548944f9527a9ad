//! The approximate erase: later positions move up, and their keys are turned back by the erased length.

use super::{InstructionSet, Layout};
use crate::error::Result;
use crate::kernels::rowwise::{push_rotation, rotate};
use crate::step::{Bytes, PAGE_TOKENS, Slot, Slots};
use std::ops::Range;

/// See [`crate::step::Runner::shifted_page`].
pub fn shifted_page(
    slots: &mut dyn Slots,
    layout: &Layout,
    pages: &[Slot],
    len: usize,
    erased: Range<usize>,
    index: usize,
) -> Result<Bytes> {
    let set = InstructionSet::available()[0];
    let turn_back = |frequencies: &Vec<f32>| {
        let mut turns = Vec::new();
        push_rotation(frequencies, -(erased.len() as f32), &mut turns);
        turns
    };
    let turns: Vec<Vec<f32>> = layout.ropes.iter().map(turn_back).collect();

    // Each new position's old page and old place in it, and whether it moved.
    let mut sources: Vec<(Bytes, usize, bool)> = Vec::new();
    for position in index * PAGE_TOKENS..(len - erased.len()).min((index + 1) * PAGE_TOKENS) {
        let old = if position < erased.start { position } else { position + erased.len() };
        let bytes = match sources.last() {
            Some((bytes, ..)) if old % PAGE_TOKENS != 0 && position != erased.start => bytes.clone(),
            _ => slots.export(pages[old / PAGE_TOKENS], PAGE_TOKENS)?,
        };
        sources.push((bytes, old % PAGE_TOKENS, old != position));
    }

    let mut page = vec![0; layout.page_bytes()];
    for &(section, rope) in &layout.sections {
        let width = section.width();
        let (mut keys, mut values) = (vec![0.0; sources.len() * width], vec![0.0; sources.len() * width]);
        for ((bytes, place, moved), (keys, values)) in
            sources.iter().zip(keys.chunks_mut(width).zip(values.chunks_mut(width)))
        {
            section.read(set, bytes, *place, keys, values);
            if let (true, Some(rope)) = (moved, rope) {
                rotate(keys, section.head_dim, &turns[rope.0]);
            }
        }
        section.write(set, &mut page, 0, &keys, &values);
    }
    Ok(page.into())
}
