// Weighs one chunk of positions for a tile of up to eight queries that share a K/V head, straight from the pages.
// The grid is [tile][chunk, from the first that the tile sees][K/V head of the shelf].
//
// Prompts and replies go through this alike. A query has a component of its own in every vector, and a position that
// it doesn't see has a weight of exactly zero, so its neighbours in the tile change nothing.

struct Args {
    heads: Heads,
    partials: Partials,
    queries_at: u32,
    // In the table: each tile's first query and its count. Queries are numbered [row][head that shares the K/V head].
    tiles_at: u32,
    sharing: u32,
    scale: f32,
}

// A value for each query of the tile.
struct Eight {
    low: vec4<f32>,
    high: vec4<f32>,
}

// The same for each of two neighbouring positions or dimensions.
struct Pair {
    even: Eight,
    odd: Eight,
}

struct Tile {
    first_query: u32,
    count: u32,
    first_row: u32,
    // Within the shelf.
    head: u32,
    chunk_start: u32,
    // The places in the chunk that any of its queries sees.
    start: u32,
    end: u32,
}

const_assert CHUNK == 2u * THREADS;
const_assert TILE_QUERIES == 8u;

// When values are mixed, the threads are [slice of the positions][pair of dimensions].
const SLICES = 4u;
const SLICE_THREADS = THREADS / SLICES;
// How many loads a thread has on their way at once.
const BURST = 8u;

var<workgroup> heads_at: array<u32, CHUNK / PAGE_TOKENS>;
var<workgroup> weights: array<Eight, CHUNK>;
// First a run of the queries' dimensions, and later each thread's sums.
var<workgroup> staged: array<Eight, THREADS>;

fn add_times(sum: Eight, eight: Eight, factor: f32) -> Eight {
    return Eight(fma(eight.low, vec4(factor), sum.low), fma(eight.high, vec4(factor), sum.high));
}

fn component(eight: Eight, query: u32) -> f32 {
    return select(eight.low, eight.high, query >= 4u)[query % 4u];
}

// Here and below, the tile's last query stands in for any that it lacks.
fn row_of(tile: Tile, query: u32) -> u32 {
    return (tile.first_query + min(query, tile.count - 1u)) / call.args.sharing;
}

fn query_head_of(tile: Tile, query: u32) -> u32 {
    let sharing = call.args.sharing;
    return (call.args.heads.first + tile.head) * sharing + (tile.first_query + min(query, tile.count - 1u)) % sharing;
}

fn tile_of(group: vec3<u32>) -> Tile {
    var tile: Tile;
    tile.first_query = table[call.args.tiles_at + 2u * group.x];
    tile.count = table[call.args.tiles_at + 2u * group.x + 1u];
    tile.first_row = row_of(tile, 0u);
    tile.head = group.z;
    let first = first_visible(position_of(tile.first_row));
    tile.chunk_start = (first / CHUNK + group.y) * CHUNK;
    tile.start = max(first, tile.chunk_start) - tile.chunk_start;
    let end = position_of(row_of(tile, TILE_QUERIES)) + 1u;
    tile.end = clamp(end, tile.chunk_start, tile.chunk_start + CHUNK) - tile.chunk_start;
    return tile;
}

// One dimension of four queries, rotated and scaled.
fn read_queries(tile: Tile, first_query: u32, dim: u32) -> vec4<f32> {
    let args = call.args;
    var four = vec4(0.0);
    for (var i = 0u; i < 4u; i++) {
        if dim < args.heads.dim && first_query + i < tile.count {
            let row = row_of(tile, first_query + i);
            let row_at = args.queries_at + row * padded(args.partials.query_heads * args.heads.dim);
            four[i] = rotated(row_at + query_head_of(tile, first_query + i) * args.heads.dim, row, dim) * args.scale;
        }
    }
    return four;
}

// Each thread takes two positions through all dimensions.
fn score(thread: u32, tile: Tile) -> Pair {
    let head_dim = call.args.heads.dim;
    let place = 2u * thread;
    var scores = Pair();
    for (var run = 0u; run < head_dim; run += THREADS) {
        workgroupBarrier();
        staged[thread] = Eight(read_queries(tile, 0u, run + thread), read_queries(tile, 4u, run + thread));
        workgroupBarrier();
        if place + 1u >= tile.start && place < tile.end {
            let head_at = heads_at[place / PAGE_TOKENS];
            for (var burst = 0u; burst < min(THREADS, head_dim - run); burst += BURST) {
                for (var i = 0u; i < BURST; i++) {
                    let keys = key_pair(head_at, min(run + burst + i, head_dim - 1u), place % PAGE_TOKENS);
                    let queries = staged[burst + i];
                    scores = Pair(add_times(scores.even, queries, keys.x), add_times(scores.odd, queries, keys.y));
                }
            }
        }
    }
    return scores;
}

struct Weighed {
    even: vec4<f32>,
    odd: vec4<f32>,
    peaks: vec4<f32>,
    totals: vec4<f32>,
}

// Turns four queries' scores at a thread's two positions into weights.
fn weigh(thread: u32, tile: Tile, first_query: u32, even: vec4<f32>, odd: vec4<f32>) -> Weighed {
    var starts = vec4(0u);
    var lasts = vec4(0u);
    for (var i = 0u; i < 4u; i++) {
        lasts[i] = position_of(row_of(tile, first_query + i));
        starts[i] = first_visible(lasts[i]);
    }
    let position = vec4(tile.chunk_start + 2u * thread);
    let sees_even = (position >= starts) & (position <= lasts);
    let sees_odd = (position + 1u >= starts) & (position + 1u <= lasts);
    let own_peaks = max(select(vec4(HIDDEN), even, sees_even), select(vec4(HIDDEN), odd, sees_odd));

    var weighed: Weighed;
    weighed.peaks = workgroup_max(thread, own_peaks);
    weighed.even = select(vec4(0.0), exp(even - weighed.peaks), sees_even);
    weighed.odd = select(vec4(0.0), exp(odd - weighed.peaks), sees_odd);
    weighed.totals = workgroup_sum(thread, weighed.even + weighed.odd);
    return weighed;
}

// A query that sees none of the chunk has no partial for it.
fn write_partial(tile: Tile, query: u32, index: u32, value: f32) {
    let row = row_of(tile, query);
    let chunk = tile.chunk_start / CHUNK;
    let first_chunk = first_visible(position_of(row)) / CHUNK;
    if query < tile.count && chunk >= first_chunk && tile.chunk_start <= position_of(row) {
        rows[partial_of(row, query_head_of(tile, query), chunk - first_chunk) + index] = value;
    }
}

// The weighted sum of two dimensions of the values, over one slice: every fourth position.
fn mix_slice(tile: Tile, slice: u32, dim: u32) -> Pair {
    const STRIDE = SLICES * BURST;
    const_assert STRIDE == PAGE_TOKENS;
    var sums = Pair();
    for (var page = tile.start / STRIDE; page < whole_parts(tile.end, STRIDE); page++) {
        let head_at = heads_at[page];
        for (var i = 0u; i < BURST; i++) {
            let place = i * SLICES + slice;
            let values = value_pair(head_at, place, dim);
            let own = weights[page * STRIDE + place];
            sums = Pair(add_times(sums.even, own, values.x), add_times(sums.odd, own, values.y));
        }
    }
    return sums;
}

// Adds the slices in order. Each thread writes two queries' results.
fn write_mixed(thread: u32, tile: Tile, dim: u32, own: Eight) {
    workgroupBarrier();
    staged[thread] = own;
    workgroupBarrier();
    var total = Eight();
    for (var slice = 0u; slice < SLICES; slice++) {
        let next = staged[slice * SLICE_THREADS + thread % SLICE_THREADS];
        total = Eight(total.low + next.low, total.high + next.high);
    }
    if dim < call.args.heads.dim {
        for (var query = thread / SLICE_THREADS; query < tile.count; query += SLICES) {
            write_partial(tile, query, dim, component(total, query));
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let tile = tile_of(id + call.origin.xyz);
    if tile.end == 0u {
        return;
    }
    if thread < whole_parts(tile.end, PAGE_TOKENS) {
        heads_at[thread] = head_in_page(page_of(tile.first_row, tile.chunk_start / PAGE_TOKENS + thread), tile.head);
    }

    let scores = score(thread, tile);
    let low = weigh(thread, tile, 0u, scores.even.low, scores.odd.low);
    let high = weigh(thread, tile, 4u, scores.even.high, scores.odd.high);
    weights[2u * thread] = Eight(low.even, high.even);
    weights[2u * thread + 1u] = Eight(low.odd, high.odd);
    let head_dim = call.args.heads.dim;
    if thread < tile.count {
        write_partial(tile, thread, head_dim, component(Eight(low.peaks, high.peaks), thread));
        write_partial(tile, thread, head_dim + 1u, component(Eight(low.totals, high.totals), thread));
    }
    workgroupBarrier();

    for (var run = 0u; run < head_dim; run += 2u * SLICE_THREADS) {
        let dim = run + 2u * (thread % SLICE_THREADS);
        var sums = Pair();
        if dim < head_dim {
            sums = mix_slice(tile, thread / SLICE_THREADS, dim);
        }
        write_mixed(thread, tile, dim, sums.even);
        write_mixed(thread, tile, dim + 1u, sums.odd);
    }
}
