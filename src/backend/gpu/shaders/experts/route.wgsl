// Chooses each row's experts from its own scores, with ties going to the lower id. The grid is [row].
//
// A row's choices are written in the order of the experts' ids, each as the id and its weight.

struct Args {
    scores_at: u32,
    choices_at: u32,
    count: u32,
    chosen: u32,
    // Whether the softmax is over the chosen experts, and not over all.
    normalized: u32,
    // A factor for each expert's weight, or none.
    scales_at: u32,
}

var<workgroup> scores: array<f32, MOST_EXPERTS>;
var<workgroup> ranks: array<u32, MOST_EXPERTS>;
var<workgroup> peak: f32;

// Orders all floats, so that even NaNs choose as many experts as they should.
fn order_of(score: f32) -> i32 {
    let bits = bitcast<i32>(score);
    return select(bits, bits ^ 0x7fffffff, bits < 0);
}

fn rank_of(expert: u32) -> u32 {
    let own = order_of(scores[expert]);
    var rank = 0u;
    for (var rival = 0u; rival < call.args.count; rival++) {
        let theirs = order_of(scores[rival]);
        rank += u32(theirs > own || (theirs == own && rival < expert));
    }
    return rank;
}

fn write_choice(row: u32, expert: u32) {
    let args = call.args;
    var place = 0u;
    var total = 0.0;
    for (var rival = 0u; rival < args.count; rival++) {
        let is_chosen = ranks[rival] < args.chosen;
        place += u32(is_chosen && rival < expert);
        if is_chosen || args.normalized == 0u {
            total += exp(scores[rival] - peak);
        }
    }
    var weight = exp(scores[expert] - peak) / total;
    if args.scales_at != NONE {
        weight *= vectors[args.scales_at + expert];
    }
    let at = args.choices_at + 2u * (row * args.chosen + place);
    rows[at] = f32(expert);
    rows[at + 1u] = weight;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let row = id.x + call.origin.x;
    let args = call.args;
    for (var expert = thread; expert < args.count; expert += THREADS) {
        scores[expert] = rows[args.scores_at + row * padded(args.count) + expert];
    }
    workgroupBarrier();
    for (var expert = thread; expert < args.count; expert += THREADS) {
        ranks[expert] = rank_of(expert);
        if ranks[expert] == 0u {
            peak = scores[expert];
        }
    }
    workgroupBarrier();
    for (var expert = thread; expert < args.count; expert += THREADS) {
        if ranks[expert] < args.chosen {
            write_choice(row, expert);
        }
    }
}
