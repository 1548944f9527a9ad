// Reads F16 K/V from a head of a page, a word at a time.

@group(1) @binding(0) var<storage> pages: array<u32>;

// One dimension of the keys at an even place and the next.
fn key_pair(head_at: u32, dim: u32, place: u32) -> vec2<f32> {
    return unpack2x16float(pages[head_at + (dim * PAGE_TOKENS + place) / 2u]);
}

// An even dimension and the next of one value.
fn value_pair(head_at: u32, place: u32, dim: u32) -> vec2<f32> {
    let heads = call.args.heads;
    return unpack2x16float(pages[head_at + heads.values_at + (place * heads.padded_dim + dim) / 2u]);
}
