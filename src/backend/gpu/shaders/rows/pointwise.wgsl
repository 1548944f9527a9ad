// Changes each value of some rows in place. The grid is [sweep][row].

struct Args {
    operation: u32,
    x_at: u32,
    width: u32,
    // Rows, or for a bias a vector.
    other_at: u32,
    number: f32,
}

const KEEP = 0u;
const ADD = 1u;
const ADD_BIAS = 2u;
const SCALE = 3u;
const SOFT_CAP = 4u;
const GATE_ROWS = 5u;
const SILU = 6u;
const GELU = 7u;
const SIGMOID = 8u;
const CLAMPED_SILU = 9u;

// (1 + tanh(y)) / 2 is sigmoid(2y), and this is 2 * sqrt(2 / pi).
const GELU_SLOPE = 1.5957691216;

fn other_quad(row: u32, column: u32) -> vec4<f32> {
    return row_quad(call.args.other_at + row * padded(call.args.width), column, call.args.width);
}

fn changed(x: vec4<f32>, row: u32, column: u32) -> vec4<f32> {
    let args = call.args;
    switch args.operation {
        case ADD: {
            return x + other_quad(row, column);
        }
        case ADD_BIAS: {
            return x + vector_quad(args.other_at, column, args.width);
        }
        case SCALE: {
            return x * args.number;
        }
        case SOFT_CAP: {
            return (sigmoid(x * (2.0 / args.number)) - 0.5) * (2.0 * args.number);
        }
        case GATE_ROWS: {
            return x * sigmoid(vec4(rows[args.other_at + row * padded(1u)]));
        }
        case SILU: {
            return x * sigmoid(x) * other_quad(row, column);
        }
        case GELU: {
            return x * sigmoid(GELU_SLOPE * (x + 0.044715 * x * x * x)) * other_quad(row, column);
        }
        case SIGMOID: {
            return sigmoid(x) * other_quad(row, column);
        }
        case CLAMPED_SILU: {
            let gate = min(x, vec4(CLAMP));
            let gated = clamp(other_quad(row, column), vec4(-CLAMP), vec4(CLAMP)) + 1.0;
            return gate * sigmoid(gate * CLAMPED_SLOPE) * gated;
        }
        default: {
            return x;
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let width = call.args.width;
    let row_at = call.args.x_at + group.y * padded(width);
    let column = group.x * SWEEP + 4u * thread;
    emit(thread, row_at, column, width, changed(row_quad(row_at, column, width), group.y, column));
}
