// Merges each query's partials in the order of their chunks. The grid is [sweep][row of the batch].

struct Args {
    partials: Partials,
    out_at: u32,
    // A score for each query head, which takes its share of the weights and has no value. Or none.
    sinks_at: u32,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let args = call.args;
    let head_dim = args.partials.head_dim;
    let width = args.partials.query_heads * head_dim;
    let row = args.partials.first_row + group.y;
    let column = group.x * SWEEP + 4u * thread;
    let columns = min(columns_of_quad(column), vec4(width - 1u));

    var at = vec4(0u);
    var peaks = vec4(HIDDEN);
    var totals = vec4(0.0);
    for (var i = 0u; i < 4u; i++) {
        let head = columns[i] / head_dim;
        at[i] = partial_of(row, head, 0u);
        if args.sinks_at != NONE {
            peaks[i] = vectors[args.sinks_at + head];
            totals[i] = 1.0;
        }
    }

    let dims = columns % head_dim;
    let position = position_of(row);
    var mixed = vec4(0.0);
    for (var chunk = first_visible(position) / CHUNK; chunk <= position / CHUNK; chunk++) {
        let own_peaks = gather_quad(at + head_dim);
        let new_peaks = max(peaks, own_peaks);
        let old_share = exp(max(peaks - new_peaks, vec4(-100.0)));
        let own_share = exp(max(own_peaks - new_peaks, vec4(-100.0)));
        totals = fma(totals, old_share, gather_quad(at + head_dim + 1u) * own_share);
        mixed = fma(mixed, old_share, gather_quad(at + dims) * own_share);
        peaks = new_peaks;
        at += head_dim + 2u;
    }
    emit(thread, args.out_at + row * padded(width), column, width, mixed / totals);
}
