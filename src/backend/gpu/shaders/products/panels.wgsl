// One window of the weights, which are in the CPU's panels: eight outputs side by side, one to a lane.

const LANES = 8u;

@group(1) @binding(0) var<storage> weights: array<u32>;

// A panel before the window has a place that has wrapped around, so one comparison tells.
fn is_in_window(panel_at: u32) -> bool {
    return panel_at < call.args.window_words;
}

// From a 16-bit value for each lane, one lane's, in the low half.
fn half_of_lane(at: u32, lane: u32) -> u32 {
    return weights[at + lane / 2u] >> (16u * (lane % 2u));
}

fn f16_of_lane(at: u32, lane: u32) -> f32 {
    return unpack2x16float(half_of_lane(at, lane)).x;
}

// The same from a signed byte for each lane.
fn byte_of_lane(at: u32, lane: u32) -> i32 {
    return extractBits(bitcast<i32>(weights[at + lane / 4u]), 8u * (lane % 4u), 8u);
}
