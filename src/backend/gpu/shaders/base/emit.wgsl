// Writes a row so that any product can take it at once: padded with zeros, and also as eight-bit codes.
//
// Each block of `rows` has twelve words here: eight of codes, the scale, and the sum of each half's codes.

@group(0) @binding(1) var<storage, read_write> codes: array<u32>;

// The columns that a workgroup writes at a time.
const SWEEP = 4u * THREADS;

// Threads must have consecutive quads, and must all call this, also those past the row's end.
fn emit(thread: u32, row_at: u32, column: u32, width: u32, given: vec4<f32>) {
    let quad = within(given, column, width);
    // As on the CPU, the scale also bounds the sum of each pair, so that the two round alike.
    let own_peak = max(largest(abs(quad)), max(abs(quad.x + quad.y), abs(quad.z + quad.w)));
    let peak = team_max(thread, vec4(own_peak)).x;
    let rounded = round(quad * select(0.0, 127.0 / max(peak, 1e-30), peak > 1e-30));
    let half_sum = half_team_sum(thread, vec4(dot(rounded, vec4(1.0)))).x;
    if column >= padded(width) {
        return;
    }

    write_quad(row_at, column, padded(width), quad);
    let block_at = (row_at + column) / BLOCK * 12u;
    let member = thread % TEAM;
    codes[block_at + member] = pack4xI8(vec4<i32>(rounded));
    if member == 0u {
        codes[block_at + 8u] = bitcast<u32>(peak / 127.0);
    }
    if member % 4u == 0u {
        codes[block_at + 9u + member / 4u] = bitcast<u32>(half_sum);
    }
}
