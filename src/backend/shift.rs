//! The approximate erase: later positions move up, and their keys are rotated back by the erased length.

use super::{InstructionSet, Layout, PageLayer};
use crate::error::Result;
use crate::kernels::rowwise::{push_rotation, rotate};
use crate::step::{Aligned, Bytes, PAGE_TOKENS, Slot, Slots};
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
    let set = InstructionSet::fastest();
    let positions = index * PAGE_TOKENS..(len - erased.len()).min((index + 1) * PAGE_TOKENS);
    let rotations: Vec<Vec<f32>> =
        layout.ropes.iter().map(|rope| rotation_back(&rope.frequencies, erased.len())).collect();

    // Positions that stay keep their very bytes, since a prompt that ends before the cut may reuse them.
    let staying = erased.start.saturating_sub(positions.start).min(positions.len());
    let mut page = if staying > 0 {
        Aligned::copy_of(&slots.export(pages[index], staying)?)
    } else {
        Aligned::zeroed(layout.page_bytes())
    };
    let sources = sources(slots, pages, positions.start + staying + erased.len()..positions.end + erased.len())?;
    for &PageLayer { section, rope } in &layout.page_layers {
        let mut keys = vec![0.0; section.width()];
        let mut values = vec![0.0; section.width()];
        for (place, source) in (staying..).zip(&sources) {
            section.read(&source.page, source.place, &mut keys, &mut values);
            if let Some(rope) = rope {
                rotate(&mut keys, section.head_dim, &rotations[rope.0]);
            }
            section.write(set, &mut page, place, &keys, &values);
        }
    }
    Ok(page.into())
}

/// Where a position's K/V was before the erase.
struct Source {
    page: Bytes,
    place: usize,
}

fn sources(slots: &mut dyn Slots, pages: &[Slot], old_positions: Range<usize>) -> Result<Vec<Source>> {
    let mut sources: Vec<Source> = Vec::new();
    for position in old_positions {
        let place = position % PAGE_TOKENS;
        let page = match sources.last() {
            Some(last) if place != 0 => last.page.clone(),
            _ => slots.export(pages[position / PAGE_TOKENS], PAGE_TOKENS)?,
        };
        sources.push(Source { page, place });
    }
    Ok(sources)
}

fn rotation_back(frequencies: &[f32], positions: usize) -> Vec<f32> {
    let mut rotation = Vec::new();
    push_rotation(frequencies, -(positions as f32), &mut rotation);
    rotation
}
