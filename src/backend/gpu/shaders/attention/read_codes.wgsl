// Reads eight-bit K/V from a head of a page, as `read_halves.wgsl` does F16.

@group(1) @binding(0) var<storage> pages: array<u32>;

fn code_pair(at: u32, index: u32) -> vec2<f32> {
    return vec2<f32>(unpack4xI8(pages[at + index / 4u] >> (8u * (index % 4u))).xy);
}

fn key_pair(head_at: u32, dim: u32, place: u32) -> vec2<f32> {
    let scales = pages[head_at + call.args.heads.key_scales_at + (dim / KEY_BLOCK * PAGE_TOKENS + place) / 2u];
    return code_pair(head_at, dim * PAGE_TOKENS + place) * unpack2x16float(scales);
}

fn value_pair(head_at: u32, place: u32, dim: u32) -> vec2<f32> {
    let heads = call.args.heads;
    let scale = bitcast<f32>(pages[head_at + heads.value_scales_at + place]);
    return code_pair(head_at + heads.values_at, place * heads.padded_dim + dim) * scale;
}
