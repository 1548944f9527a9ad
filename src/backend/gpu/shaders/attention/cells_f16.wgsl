// Writes one F16 of a page, on an adapter that has the type.

@group(1) @binding(0) var<storage, read_write> pages: array<f16>;

fn put_half(at: u32, index: u32, value: f32) {
    pages[2u * at + index] = f16(nearest_half(value));
}
