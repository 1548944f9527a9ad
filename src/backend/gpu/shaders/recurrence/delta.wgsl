// The gated delta rule, one token after another for prompt and reply alike. A team takes one column of a value head's
// memory, and keeps it in registers through the span. The grid is [run of columns][value head][span].

struct Args {
    spans_at: u32,
    state_words: u32,
    // Where the memories begin in a state.
    memories_at: u32,
    // Convolved queries, keys and values.
    x_at: u32,
    // The raw gates, as rows, and their vectors.
    a_at: u32,
    b_at: u32,
    rates_at: u32,
    biases_at: u32,
    out_at: u32,
    key_heads: u32,
    value_heads: u32,
    value_dim: u32,
    // Whether value heads cycle through the key heads.
    cycled: u32,
}

// A thread has every eighth of a column's cells.
const CELLS = (KEY_DIM + TEAM - 1u) / TEAM;

// A GPU's logarithm is coarse near 1, so small values take the series.
fn softplus(x: f32) -> f32 {
    let e = exp(-abs(x));
    let series = e * (1.0 - e * (0.5 - e * (1.0 / 3.0 - e * 0.25)));
    return max(x, 0.0) + select(log(1.0 + e), series, e < 0.03);
}

fn key_head_of(head: u32) -> u32 {
    let args = call.args;
    return select(head / (args.value_heads / args.key_heads), head % args.key_heads, args.cycled != 0u);
}

fn dimension_of(head_at: u32, dim: u32) -> f32 {
    return select(0.0, rows[head_at + min(dim, KEY_DIM - 1u)], dim < KEY_DIM);
}

// Feeds one row through a thread's cells, and gives what the query then reads from the whole column.
fn feed(thread: u32, cells: ptr<function, array<f32, CELLS>>, row: u32, head: u32, column: u32) -> f32 {
    let args = call.args;
    let key_width = args.key_heads * KEY_DIM;
    let row_at = args.x_at + row * padded(2u * key_width + args.value_heads * args.value_dim);
    let query_at = row_at + key_head_of(head) * KEY_DIM;
    let gate_at = row * padded(args.value_heads) + head;
    let raw_decay = rows[args.a_at + gate_at] + vectors[args.biases_at + head];
    let decay = exp(vectors[args.rates_at + head] * softplus(raw_decay));
    let strength = sigmoid(vec4(rows[args.b_at + gate_at])).x;

    var queries: array<f32, CELLS>;
    var keys: array<f32, CELLS>;
    // The query's squared length, the key's, and what the key recalls.
    var sums = vec3(0.0);
    for (var i = 0u; i < CELLS; i++) {
        let dim = i * TEAM + thread % TEAM;
        queries[i] = dimension_of(query_at, dim);
        keys[i] = dimension_of(query_at + key_width, dim);
        sums = fma(vec3(queries[i], keys[i], keys[i]), vec3(queries[i], keys[i], (*cells)[i]), sums);
    }
    sums = team_sum(thread, vec4(sums, 0.0)).xyz;
    let inverse_lengths = inverseSqrt(sums.xy + LENGTH_EPSILON);

    let value = rows[row_at + 2u * key_width + head * args.value_dim + column];
    let change = fma(sums.z * inverse_lengths.y, -decay, value) * strength * inverse_lengths.y;
    var read = 0.0;
    for (var i = 0u; i < CELLS; i++) {
        (*cells)[i] = fma(keys[i], change, (*cells)[i] * decay);
        read = fma((*cells)[i], queries[i], read);
    }
    return team_sum(thread, vec4(read)).x * inverse_lengths.x * inverseSqrt(f32(KEY_DIM));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let args = call.args;
    let span = span_of(group.z);
    let head = group.y;
    // Teams past the last column go along on zeros, since all must trade together.
    let is_real = group.x * TEAMS + thread / TEAM < args.value_dim;
    let column = min(group.x * TEAMS + thread / TEAM, args.value_dim - 1u);
    let column_at = span.state_at + args.memories_at + head * KEY_DIM * args.value_dim + column;

    var cells = array<f32, CELLS>();
    for (var i = 0u; i < CELLS; i++) {
        let dim = i * TEAM + thread % TEAM;
        if is_real && dim < KEY_DIM {
            cells[i] = states[column_at + dim * args.value_dim];
        }
    }
    for (var row = span.first_row; row < span.first_row + span.row_count; row++) {
        let read = feed(thread, &cells, row, head, column);
        if is_real && thread % TEAM == 0u {
            rows[args.out_at + row * padded(args.value_heads * args.value_dim) + head * args.value_dim + column] = read;
        }
    }
    for (var i = 0u; i < CELLS; i++) {
        let dim = i * TEAM + thread % TEAM;
        if is_real && dim < KEY_DIM {
            states[column_at + dim * args.value_dim] = cells[i];
        }
    }
}
