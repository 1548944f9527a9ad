// A product of many rows, which is bound by arithmetic. A workgroup takes a tile of rows and outputs, and brings their
// blocks into workgroup memory a stage at a time, unpacked. A thread keeps four rows by four outputs in registers.

// A thread's outputs are this far apart, so that neighbours write neighbouring words.
const ACROSS = TILE_OUTPUTS / 4u;

const_assert STAGE_BLOCKS * TILE_OUTPUTS == THREADS;
const_assert ACROSS * TILE_ROWS / 4u == THREADS;

// [block of the stage][output]
var<workgroup> staged_weights: array<Weights, STAGE_BLOCKS * TILE_OUTPUTS>;
// [block of the stage][row]
var<workgroup> staged_inputs: array<Inputs, STAGE_BLOCKS * TILE_ROWS>;

struct Tile {
    expert: u32,
    // A row, or with experts a seat.
    first: u32,
    row_count: u32,
}

fn tile_of(index: u32) -> Tile {
    if call.args.choices_at == NONE {
        return Tile(0u, index * TILE_ROWS, min(TILE_ROWS, call.args.row_count - index * TILE_ROWS));
    }
    let at = call.args.tiles_at + 3u * index;
    return Tile(u32(rows[at]), u32(rows[at + 1u]), u32(rows[at + 2u]));
}

// The last row stands in for any that the tile lacks.
fn row_of(tile: Tile, index: u32) -> u32 {
    let place = tile.first + min(index, tile.row_count - 1u);
    if call.args.choices_at == NONE {
        return place;
    }
    return u32(rows[call.args.seats_at + place]);
}

// Adds one staged block to a thread's sums, which are [row][output].
fn add_staged(sums: ptr<function, array<vec4<f32>, 4>>, block: u32, first_row: u32, first_output: u32) {
    let at = block * TILE_OUTPUTS + first_output;
    let a = staged_weights[at];
    let b = staged_weights[at + ACROSS];
    let c = staged_weights[at + 2u * ACROSS];
    let d = staged_weights[at + 3u * ACROSS];
    for (var row = 0u; row < 4u; row++) {
        let x = staged_inputs[block * TILE_ROWS + first_row + row];
        let sum = (*sums)[row];
        (*sums)[row] =
            vec4(add_block(sum.x, a, x), add_block(sum.y, b, x), add_block(sum.z, c, x), add_block(sum.w, d, x));
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let matrix = matrix_of(group.z);
    let tile = tile_of(group.x);
    let tile_output = group.y * TILE_OUTPUTS;
    var has_work = false;
    for (var output = 0u; output < TILE_OUTPUTS; output += LANES) {
        has_work |= is_ours(matrix, tile.expert, tile_output + output);
    }
    if tile.row_count == 0u || !has_work {
        return;
    }

    // What this thread stages.
    let staged_output = tile_output + thread % TILE_OUTPUTS;
    let stages_weights = is_ours(matrix, tile.expert, staged_output);
    let panel_at = panel_of(matrix, tile.expert, staged_output);
    let x_at = inputs_of(row_of(tile, thread % TILE_ROWS));
    // What it computes.
    let first_output = thread % ACROSS;
    let first_row = thread / ACROSS * 4u;

    let last_block = block_count() - 1u;
    var totals = array<vec4<f32>, 4>();
    for (var part = 0u; part <= last_block; part += part_blocks()) {
        var sums = array<vec4<f32>, 4>();
        let end = min(block_count(), part + part_blocks());
        for (var stage = part; stage < end; stage += STAGE_BLOCKS) {
            if stages_weights {
                let block = min(stage + thread / TILE_OUTPUTS, last_block);
                staged_weights[thread] = read_weights(panel_at, thread % LANES, block);
            }
            if thread < STAGE_BLOCKS * TILE_ROWS {
                staged_inputs[thread] = read_inputs(x_at, min(stage + thread / TILE_ROWS, last_block));
            }
            workgroupBarrier();
            if first_row < tile.row_count {
                for (var block = 0u; block < min(STAGE_BLOCKS, end - stage); block++) {
                    add_staged(&sums, block, first_row, first_output);
                }
            }
            workgroupBarrier();
        }
        for (var row = 0u; row < 4u; row++) {
            totals[row] += sums[row];
        }
    }

    for (var row = 0u; row < 4u; row++) {
        for (var i = 0u; i < 4u; i++) {
            let output = tile_output + first_output + i * ACROSS;
            if first_row + row < tile.row_count && is_ours(matrix, tile.expert, output) {
                write_output(matrix, tile.expert, row_of(tile, first_row + row), output, totals[row][i]);
            }
        }
    }
}
