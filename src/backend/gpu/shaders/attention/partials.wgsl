// What `attend` leaves for `merge`: for each query and each chunk that it sees, the weighted sum of the values, then
// the largest score, then the sum of the weights. Chunks start at multiples of `CHUNK`, whatever the rows of the pass.

struct Partials {
    at: u32,
    // The rows of a pass go through in batches, whose partials fit in the workspace.
    first_row: u32,
    // The most that one query of the batch has.
    chunks: u32,
    query_heads: u32,
    head_dim: u32,
    // How many positions a query sees, its own included.
    window: u32,
}

fn first_visible(position: u32) -> u32 {
    return position + 1u - min(position + 1u, call.args.partials.window);
}

// `index` is counted from the first chunk that the query sees.
fn partial_of(row: u32, query_head: u32, index: u32) -> u32 {
    let partials = call.args.partials;
    let query = (row - partials.first_row) * partials.query_heads + query_head;
    return partials.at + (query * partials.chunks + index) * (partials.head_dim + 2u);
}
