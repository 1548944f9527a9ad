// Adds what a row's experts gave, by their weights and in the order of their ids. The grid is [quads of a row][row].

struct Args {
    // [row][choice][width]
    results_at: u32,
    choices_at: u32,
    out_at: u32,
    width: u32,
    chosen: u32,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let args = call.args;
    let column = 4u * (group.x * THREADS + thread);
    var sum = vec4(0.0);
    for (var choice = group.y * args.chosen; choice < (group.y + 1u) * args.chosen; choice++) {
        let result = row_quad(args.results_at + choice * padded(args.width), column, args.width);
        sum = fma(result, vec4(rows[args.choices_at + 2u * choice + 1u]), sum);
    }
    write_quad(args.out_at + group.y * padded(args.width), column, args.width, sum);
}
