// Writes part of a word of a page, while other workgroups write its other parts.

@group(1) @binding(0) var<storage, read_write> pages: array<atomic<u32>>;

// Cell `index` of those of `bits` each that begin at the word `at`.
fn put_cell(at: u32, index: u32, bits: u32, cell: u32) {
    let word = at + index * bits / 32u;
    let shift = index * bits % 32u;
    let old = extractBits(atomicLoad(&pages[word]), shift, bits);
    atomicXor(&pages[word], extractBits(old ^ cell, 0u, bits) << shift);
}

fn put_half(at: u32, index: u32, value: f32) {
    put_cell(at, index, 16u, pack2x16float(vec2(nearest_half(value), 0.0)));
}
