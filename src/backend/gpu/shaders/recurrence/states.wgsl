// One recurrent layer's part of the states, as in `kernels/delta.rs`, and the spans that feed them.

@group(1) @binding(0) var<storage, read_write> states: array<f32>;

struct Span {
    first_row: u32,
    row_count: u32,
    state_at: u32,
}

// The table has three words for each: its first row, its count of rows, and its state's number in the pool.
fn span_of(index: u32) -> Span {
    let at = call.args.spans_at + 3u * index;
    return Span(table[at], table[at + 1u], table[at + 2u] * call.args.state_words);
}
