// A product of few rows, which is bound by reading the weights. A workgroup takes one panel, and a thread one part of
// one output. So even a small matrix makes tens of thousands of threads, and neighbours read neighbouring words.

// [row][part][lane]
var<workgroup> part_sums: array<f32, SPLIT_ROWS * PARTS * LANES>;

@compute @workgroup_size(SPLIT_THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let matrix = matrix_of(group.z);
    var expert = 0u;
    var first_row = group.x * SPLIT_ROWS;
    var row_count = min(SPLIT_ROWS, call.args.row_count - first_row);
    if call.args.choices_at != NONE {
        expert = u32(rows[call.args.choices_at + 2u * group.x]);
        first_row = group.x;
        row_count = 1u;
    }
    let first_output = group.y * LANES;
    if !is_ours(matrix, expert, first_output) {
        return;
    }

    let panel_at = panel_of(matrix, expert, first_output);
    let lane = thread % LANES;
    let x_at = inputs_of(first_row);
    let part_count = whole_parts(block_count(), part_blocks());
    for (var part = thread / LANES; part < part_count; part += SPLIT_THREADS / LANES) {
        var sums = array<f32, SPLIT_ROWS>();
        let end = min(block_count(), (part + 1u) * part_blocks());
        for (var block = part * part_blocks(); block < end; block++) {
            let w = read_weights(panel_at, lane, block);
            for (var row = 0u; row < SPLIT_ROWS; row++) {
                if row < row_count {
                    sums[row] = add_block(sums[row], w, read_inputs(x_at + row * call.args.inputs, block));
                }
            }
        }
        for (var row = 0u; row < SPLIT_ROWS; row++) {
            part_sums[(row * PARTS + part) * LANES + lane] = sums[row];
        }
    }
    workgroupBarrier();

    let row = thread / LANES;
    if row < row_count && first_output + lane < matrix.outputs {
        var total = 0.0;
        for (var part = 0u; part < part_count; part++) {
            total += part_sums[(row * PARTS + part) * LANES + lane];
        }
        write_output(matrix, expert, first_row + row, first_output + lane, total);
    }
}
