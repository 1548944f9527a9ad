// Groups a pass's choices by expert, for the tiled product. It is one workgroup.
//
// A seat holds the number of a choice, and a tile is an expert, its first seat and its count of seats. Which of an
// expert's seats a choice gets is left to chance, since a row's result doesn't depend on its place in a tile.

struct Args {
    choices_at: u32,
    seats_at: u32,
    tiles_at: u32,
    expert_count: u32,
    choice_count: u32,
    // As many as there can be. Those that aren't needed get no seats.
    tile_count: u32,
}

// For each expert: first how many chose it, and then its next free seat.
var<workgroup> tallies: array<atomic<u32>, MOST_EXPERTS>;

fn expert_of(choice: u32) -> u32 {
    return u32(rows[call.args.choices_at + 2u * choice]);
}

fn write_tile(index: u32, expert: u32, first_seat: u32, count: u32) {
    write_quad(call.args.tiles_at + 3u * index, 0u, 3u, vec4<f32>(vec4(expert, first_seat, count, 0u)));
}

fn lay_out_tiles() {
    var seat = 0u;
    var tile = 0u;
    for (var expert = 0u; expert < call.args.expert_count; expert++) {
        let end = seat + atomicExchange(&tallies[expert], seat);
        for (; seat < end; seat = min(end, seat + TILE_ROWS)) {
            write_tile(tile, expert, seat, min(TILE_ROWS, end - seat));
            tile++;
        }
    }
    for (; tile < call.args.tile_count; tile++) {
        write_tile(tile, 0u, 0u, 0u);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    let args = call.args;
    for (var expert = thread; expert < args.expert_count; expert += THREADS) {
        atomicStore(&tallies[expert], 0u);
    }
    workgroupBarrier();
    for (var choice = thread; choice < args.choice_count; choice += THREADS) {
        atomicAdd(&tallies[expert_of(choice)], 1u);
    }
    workgroupBarrier();
    if thread == 0u {
        lay_out_tiles();
    }
    workgroupBarrier();
    for (var choice = thread; choice < args.choice_count; choice += THREADS) {
        rows[args.seats_at + atomicAdd(&tallies[expert_of(choice)], 1u)] = f32(choice);
    }
}
