// Sums and maxima across a team of eight threads, or across the workgroup, in an order that no driver chooses.
// All of a workgroup's threads must call these together, and each gets the result.

const TEAMS = THREADS / TEAM;

const_assert TEAM == 8u;

var<workgroup> by_team: array<vec4<f32>, TEAMS>;

fn half_team_sum(thread: u32, value: vec4<f32>) -> vec4<f32> {
    let pair = value + trade(thread, value, 1u);
    return pair + trade(thread, pair, 2u);
}

fn team_sum(thread: u32, value: vec4<f32>) -> vec4<f32> {
    let four = half_team_sum(thread, value);
    return four + trade(thread, four, 4u);
}

fn team_max(thread: u32, value: vec4<f32>) -> vec4<f32> {
    let pair = max(value, trade(thread, value, 1u));
    let four = max(pair, trade(thread, pair, 2u));
    return max(four, trade(thread, four, 4u));
}

fn publish(thread: u32, of_team: vec4<f32>) {
    workgroupBarrier();
    if thread % TEAM == 0u {
        by_team[thread / TEAM] = of_team;
    }
    workgroupBarrier();
}

fn workgroup_sum(thread: u32, value: vec4<f32>) -> vec4<f32> {
    publish(thread, team_sum(thread, value));
    var total = by_team[0];
    for (var team = 1u; team < TEAMS; team++) {
        total += by_team[team];
    }
    return total;
}

fn workgroup_max(thread: u32, value: vec4<f32>) -> vec4<f32> {
    publish(thread, team_max(thread, value));
    var peak = by_team[0];
    for (var team = 1u; team < TEAMS; team++) {
        peak = max(peak, by_team[team]);
    }
    return peak;
}
