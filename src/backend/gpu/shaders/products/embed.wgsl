// Looks up each row's token in a matrix. The grid is [quads of a row][row].

struct Args {
    weights_at: u32,
    panel_words: u32,
    window_words: u32,
    out_at: u32,
    width: u32,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let args = call.args;
    let token = token_of(group.y);
    let panel_at = args.weights_at + token / LANES * args.panel_words;
    let column = 4u * (group.x * THREADS + thread);
    if is_in_window(panel_at) && column < args.width {
        let quad = weight_quad(panel_at, token % LANES, column);
        write_quad(args.out_at + group.y * padded(args.width), column, args.width, quad);
    }
}
