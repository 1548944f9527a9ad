// What the shaders that write K/V share. Their grid is [K/V head of the shelf][row].

struct Args {
    heads: Heads,
    keys_at: u32,
    values_at: u32,
    width: u32,
}

// Where one row's head comes from and goes.
struct Route {
    key_at: u32,
    value_at: u32,
    head_at: u32,
    // The position in the page.
    place: u32,
}

fn route_of(head: u32, row: u32) -> Route {
    let args = call.args;
    let offset = row * padded(args.width) + (args.heads.first + head) * args.heads.dim;
    let position = position_of(row);
    let head_at = head_in_page(page_of(row, position / PAGE_TOKENS), head);
    return Route(args.keys_at + offset, args.values_at + offset, head_at, position % PAGE_TOKENS);
}

// The size of a value, at most the largest F16 even for a NaN. So a weight of zero on a stored value adds nothing.
fn bounded_size(value: f32) -> f32 {
    return bitcast<f32>(min(bitcast<u32>(value) & 0x7fffffffu, 0x477fe000u));
}

// Rounds to F16's precision, with ties to even. A driver's own conversion may round toward zero.
fn nearest_half(value: f32) -> f32 {
    let size = bitcast<u32>(bounded_size(value));
    let rounded = (size + 0xfffu + ((size >> 13u) & 1u)) & 0xffffe000u;
    return bitcast<f32>(rounded | (bitcast<u32>(value) & 0x80000000u));
}
