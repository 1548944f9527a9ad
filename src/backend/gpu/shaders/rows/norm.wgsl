// RMS norm. The grid is [piece of a row][row].

struct Args {
    x_at: u32,
    out_at: u32,
    width: u32,
    weight_at: u32,
    piece: u32,
    epsilon: f32,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let args = call.args;
    let offset = group.y * padded(args.width) + group.x * args.piece;

    var squares = vec4(0.0);
    for (var column = 4u * thread; column < args.piece; column += SWEEP) {
        let x = row_quad(args.x_at + offset, column, args.piece);
        squares = fma(x, x, squares);
    }
    let total = workgroup_sum(thread, vec4(dot(squares, vec4(1.0)))).x;
    let inverse = inverseSqrt(total / f32(args.piece) + args.epsilon);

    for (var start = 0u; start < args.piece; start += SWEEP) {
        let column = start + 4u * thread;
        let x = row_quad(args.x_at + offset, column, args.piece);
        let normed = x * inverse * vector_quad(args.weight_at, column, args.piece);
        if args.piece == args.width {
            emit(thread, args.out_at + offset, column, args.width, normed);
        } else {
            write_quad(args.out_at + offset, column, args.piece, normed);
        }
    }
}
