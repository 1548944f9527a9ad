// Copies some columns of some rows. The grid is [sweep][row of the result].

struct Args {
    // The first column of the first row.
    x_at: u32,
    x_width: u32,
    out_at: u32,
    width: u32,
    // A list of rows in the table, or none for all.
    list_at: u32,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let args = call.args;
    var row = group.y;
    if args.list_at != NONE {
        row = table[args.list_at + row];
    }
    let column = group.x * SWEEP + 4u * thread;
    let quad = row_quad(args.x_at + row * padded(args.x_width), column, args.width);
    emit(thread, args.out_at + group.y * padded(args.width), column, args.width, quad);
}
