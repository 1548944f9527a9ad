// Where a K/V head's parts lie in a shelf of the pool, as in `kernels/page.rs`, and a head's rotation.

struct Heads {
    // The shelf's first head.
    first: u32,
    dim: u32,
    // The dimensions that a value takes room for.
    padded_dim: u32,
    // Of one page's share of the shelf, and of one head in it.
    page_words: u32,
    head_words: u32,
    // From a head's start, where its keys are.
    key_scales_at: u32,
    values_at: u32,
    value_scales_at: u32,
    // In the table: each row's cosines and then its sines, which together are as many as the rotated dimensions.
    rotations_at: u32,
    rotated_dim: u32,
}

// The dimensions of a key that share a scale.
const KEY_BLOCK = 32u;

// `head` is counted within the shelf.
fn head_in_page(page: u32, head: u32) -> u32 {
    return page * call.args.heads.page_words + head * call.args.heads.head_words;
}

// One dimension of the head at `head_at` in a row, turned to the row's position.
fn rotated(head_at: u32, row: u32, dim: u32) -> f32 {
    let heads = call.args.heads;
    let own = rows[head_at + dim];
    if dim >= heads.rotated_dim {
        return own;
    }
    let half = heads.rotated_dim / 2u;
    let is_first = dim < half;
    let cosine_at = heads.rotations_at + row * heads.rotated_dim + select(dim - half, dim, is_first);
    let sine = bitcast<f32>(table[cosine_at + half]);
    let partner = rows[head_at + select(dim - half, dim + half, is_first)];
    return fma(own, bitcast<f32>(table[cosine_at]), partner * select(sine, -sine, is_first));
}
