// What every shader has: the workspace's buffers and its own arguments. Places are counted in words of four bytes.

// The values that are quantized together. Rows are padded to a multiple of it.
const BLOCK = 32u;
const PAGE_TOKENS = 32u;
// In place of a place.
const NONE = 0xffffffffu;
// Below every score, and far enough from the lowest float to be subtracted from.
const HIDDEN = -1e30;

struct Call {
    // The first workgroup, since a grid that is too large for the adapter takes several dispatches.
    origin: vec4<u32>,
    args: Args,
}

var<immediate> call: Call;

// Activations. Binding 1 has their codes, which writers and readers see as different types.
@group(0) @binding(0) var<storage, read_write> rows: array<f32>;
// What the host has to say about this pass. It begins with three words for each row.
@group(0) @binding(2) var<storage> table: array<u32>;
@group(0) @binding(3) var<storage> vectors: array<f32>;

fn token_of(row: u32) -> u32 {
    return table[3u * row];
}

fn position_of(row: u32) -> u32 {
    return table[3u * row + 1u];
}

// The number in the pool of one of the pages of a row's sequence.
fn page_of(row: u32, index: u32) -> u32 {
    return table[table[3u * row + 2u] + index];
}

fn whole_parts(count: u32, part: u32) -> u32 {
    return (count + part - 1u) / part;
}

fn padded(width: u32) -> u32 {
    return whole_parts(width, BLOCK) * BLOCK;
}

// A quad is four neighbouring columns.
fn columns_of_quad(column: u32) -> vec4<u32> {
    return column + vec4(0u, 1u, 2u, 3u);
}

fn within(quad: vec4<f32>, column: u32, width: u32) -> vec4<f32> {
    return select(vec4(0.0), quad, columns_of_quad(column) < vec4(width));
}

fn gather_quad(places: vec4<u32>) -> vec4<f32> {
    return vec4(rows[places.x], rows[places.y], rows[places.z], rows[places.w]);
}

// Columns past the width are zeros.
fn row_quad(row_at: u32, column: u32, width: u32) -> vec4<f32> {
    return within(gather_quad(row_at + min(columns_of_quad(column), vec4(width - 1u))), column, width);
}

fn vector_quad(vector_at: u32, column: u32, width: u32) -> vec4<f32> {
    let at = vector_at + min(columns_of_quad(column), vec4(width - 1u));
    return vec4(vectors[at.x], vectors[at.y], vectors[at.z], vectors[at.w]);
}

fn write_quad(row_at: u32, column: u32, width: u32, quad: vec4<f32>) {
    for (var i = 0u; i < 4u; i++) {
        if column + i < width {
            rows[row_at + column + i] = quad[i];
        }
    }
}

fn largest(quad: vec4<f32>) -> f32 {
    return max(max(quad.x, quad.y), max(quad.z, quad.w));
}

// A shader may not count on infinities, so the exponent is bounded. A selection keeps a NaN where `min` may not.
fn sigmoid(x: vec4<f32>) -> vec4<f32> {
    return 1.0 / (1.0 + exp(select(-x, vec4(80.0), x < vec4(-80.0))));
}
