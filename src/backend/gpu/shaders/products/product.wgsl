// What both forms of a matrix product share. The grid is [group of rows][group of outputs][matrix].
//
// An output's inputs are cut into at most `PARTS` parts, by the matrix's shape alone. Each part is summed from zero,
// block after block by `add_block`, and the parts are added in order. Both forms keep to that.

const PARTS = 32u;
// A part is a whole number of these many blocks.
const STAGE_BLOCKS = 2u;

struct Matrix {
    // From the window's start. With experts, that of the first.
    weights_at: u32,
    outputs: u32,
    out_at: u32,
    // [expert][output], or none.
    biases_at: u32,
}

struct Args {
    // Arguments can't be arrays.
    first: Matrix,
    second: Matrix,
    third: Matrix,
    x_at: u32,
    // Padded.
    inputs: u32,
    panel_words: u32,
    window_words: u32,
    // Of the result, which with experts has one for each choice.
    row_count: u32,
    // Whether the result is added to what is there.
    adds: u32,
    // Where `route` and `seat` left their results, or none.
    choices_at: u32,
    seats_at: u32,
    tiles_at: u32,
    // How many rows of the result share a row of inputs.
    sharing: u32,
    expert_words: u32,
}

fn matrix_of(index: u32) -> Matrix {
    switch index {
        case 0u: {
            return call.args.first;
        }
        case 1u: {
            return call.args.second;
        }
        default: {
            return call.args.third;
        }
    }
}

fn block_count() -> u32 {
    return call.args.inputs / BLOCK_INPUTS;
}

fn part_blocks() -> u32 {
    return whole_parts(block_count(), PARTS * STAGE_BLOCKS) * STAGE_BLOCKS;
}

fn inputs_of(row: u32) -> u32 {
    return call.args.x_at + row / call.args.sharing * call.args.inputs;
}

fn panel_of(matrix: Matrix, expert: u32, output: u32) -> u32 {
    return matrix.weights_at + expert * call.args.expert_words + output / LANES * call.args.panel_words;
}

// Whether this dispatch computes the output. If its panel is in another window, another does.
fn is_ours(matrix: Matrix, expert: u32, output: u32) -> bool {
    return output < matrix.outputs && is_in_window(panel_of(matrix, expert, output));
}

fn write_output(matrix: Matrix, expert: u32, row: u32, output: u32, total: f32) {
    let at = matrix.out_at + row * padded(matrix.outputs) + output;
    var value = total;
    if matrix.biases_at != NONE {
        value += vectors[matrix.biases_at + expert * matrix.outputs + output];
    }
    if call.args.adds != 0u {
        value += rows[at];
    }
    rows[at] = value;
}
