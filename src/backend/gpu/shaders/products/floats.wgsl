// A block of float weights, which is eight of them, and its share of an output. A panel is [input][lane].

const BLOCK_INPUTS = 8u;

struct Weights {
    low: vec4<f32>,
    high: vec4<f32>,
}

alias Inputs = Weights;

fn read_weight(panel_at: u32, lane: u32, input: u32) -> f32 {
    if IS_F32 {
        return bitcast<f32>(weights[panel_at + LANES * input + lane]);
    }
    let at = panel_at + LANES / 2u * input;
    if IS_BF16 {
        return bitcast<f32>(half_of_lane(at, lane) << 16u);
    }
    return f16_of_lane(at, lane);
}

fn weight_quad(panel_at: u32, lane: u32, input: u32) -> vec4<f32> {
    return vec4(
        read_weight(panel_at, lane, input),
        read_weight(panel_at, lane, input + 1u),
        read_weight(panel_at, lane, input + 2u),
        read_weight(panel_at, lane, input + 3u),
    );
}

fn read_weights(panel_at: u32, lane: u32, block: u32) -> Weights {
    let input = BLOCK_INPUTS * block;
    return Weights(weight_quad(panel_at, lane, input), weight_quad(panel_at, lane, input + 4u));
}

// Rows begin on whole blocks. Dividing first tells the compiler so, and lets it join the loads.
fn read_inputs(row_at: u32, block: u32) -> Inputs {
    let at = (row_at / BLOCK_INPUTS + block) * BLOCK_INPUTS;
    return Inputs(gather_quad(columns_of_quad(at)), gather_quad(columns_of_quad(at + 4u)));
}

fn add_quad(sum: f32, w: vec4<f32>, x: vec4<f32>) -> f32 {
    return fma(w.w, x.w, fma(w.z, x.z, fma(w.y, x.y, fma(w.x, x.x, sum))));
}

fn add_block(sum: f32, w: Weights, x: Inputs) -> f32 {
    return add_quad(add_quad(sum, w.low, x.low), w.high, x.high);
}
