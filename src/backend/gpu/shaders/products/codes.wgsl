// A block of quantized weights, and its share of an output. The layout is that of `kernels/unit.rs`, whose constants
// for one format come before this.

const BLOCK_INPUTS = BLOCK;
const EACH_BYTE = 0x01010101u;

// As `emit` writes them.
@group(0) @binding(1) var<storage, read_write> codes: array<vec4<u32>>;

// Each half has sixteen signed codes, and a weight is `scale * code - minimum`.
struct Weights {
    low: vec4<u32>,
    high: vec4<u32>,
    scales: vec2<f32>,
    minimums: vec2<f32>,
}

struct Inputs {
    low: vec4<u32>,
    high: vec4<u32>,
    // Of each half's codes.
    sums: vec2<f32>,
    scale: f32,
}

fn level(code: u32) -> u32 {
    let pair = select(LEVELS.xy, LEVELS.zw, code >= 8u);
    return extractBits(select(pair.x, pair.y, code % 8u >= 4u), 8u * (code % 4u), 8u);
}

// Four codes of a block, as signed bytes. `planes_at` is the lane's first word.
fn code_word(planes_at: u32, index: u32) -> u32 {
    let low_at = index * LOW_BITS;
    var word = (weights[planes_at + LANES * (low_at / 8u)] >> (low_at % 8u)) & (EACH_BYTE * ((1u << LOW_BITS) - 1u));
    if HIGH_BITS > 0u {
        let high_at = index * HIGH_BITS;
        let high = weights[planes_at + LANES * (LOW_BITS + high_at / 8u)] >> (high_at % 8u);
        word |= (high & (EACH_BYTE * ((1u << HIGH_BITS) - 1u))) << LOW_BITS;
    }
    if HAS_LEVELS {
        let each = unpack4xU8(word);
        return pack4xU8(vec4(level(each.x), level(each.y), level(each.z), level(each.w)));
    }
    // Subtracts the code that means 0 from each byte, with no borrow between them.
    return (word + EACH_BYTE * (128u - ZERO)) ^ (EACH_BYTE * 128u);
}

fn code_words(planes_at: u32, first: u32) -> vec4<u32> {
    return vec4(
        code_word(planes_at, first),
        code_word(planes_at, first + 1u),
        code_word(planes_at, first + 2u),
        code_word(planes_at, first + 3u),
    );
}

// The two halves' scales, and then their minimums.
fn read_factors(unit_at: u32, block_at: u32, lane: u32) -> vec4<f32> {
    if IS_POWER_OF_TWO {
        let scale = bitcast<f32>(u32(byte_of_lane(unit_at, lane) + 128) << 23u);
        return vec4(scale, scale, 0.0, 0.0);
    }
    var of_unit = vec2(f16_of_lane(unit_at, lane), 0.0);
    if HAS_MINIMUM {
        of_unit.y = f16_of_lane(unit_at + LANES / 2u, lane);
    }
    if PLANES_AT == 0u {
        return of_unit.xxyy;
    }
    let integers = vec2(byte_of_lane(block_at, lane), byte_of_lane(block_at + PLANES_AT - LANES / 4u, lane));
    if !HAS_MINIMUM {
        return vec4(of_unit.x * vec2<f32>(integers), 0.0, 0.0);
    }
    if !HAS_HALVES {
        return (of_unit * vec2<f32>(integers)).xxyy;
    }
    let bytes = vec2<u32>(integers + 128);
    return of_unit.xxyy * vec4<f32>(vec4(bytes % 16u, bytes / 16u));
}

fn read_weights(panel_at: u32, lane: u32, block: u32) -> Weights {
    let unit_at = panel_at + block / UNIT_BLOCKS * (HEADER_WORDS + UNIT_BLOCKS * BLOCK_WORDS);
    let block_at = unit_at + HEADER_WORDS + block % UNIT_BLOCKS * BLOCK_WORDS;
    let planes_at = block_at + PLANES_AT + lane;
    let factors = read_factors(unit_at, block_at, lane);
    return Weights(code_words(planes_at, 0u), code_words(planes_at, 4u), factors.xy, factors.zw);
}

fn weight_quad(panel_at: u32, lane: u32, input: u32) -> vec4<f32> {
    let w = read_weights(panel_at, lane, input / BLOCK);
    let half = input % BLOCK / 16u;
    let word = select(w.low, w.high, half == 1u)[input / 4u % 4u];
    return w.scales[half] * vec4<f32>(unpack4xI8(word)) - w.minimums[half];
}

fn read_inputs(row_at: u32, block: u32) -> Inputs {
    let at = 3u * (row_at / BLOCK + block);
    let numbers = bitcast<vec4<f32>>(codes[at + 2u]);
    return Inputs(codes[at], codes[at + 1u], numbers.yz, numbers.x);
}

fn add_scaled(sum: f32, exact: Dot, w: Weights, half: u32, input_sum: f32, input_scale: f32) -> f32 {
    if HAS_MINIMUM {
        return fma(fma(w.scales[half], f32(exact), -w.minimums[half] * input_sum), input_scale, sum);
    }
    return fma(w.scales[half] * f32(exact), input_scale, sum);
}

fn add_block(sum: f32, w: Weights, x: Inputs) -> f32 {
    let low = dot_of_codes(w.low, x.low);
    let high = dot_of_codes(w.high, x.high);
    if HAS_HALVES {
        return add_scaled(add_scaled(sum, low, w, 0u, x.sums.x, x.scale), high, w, 1u, x.sums.y, x.scale);
    }
    return add_scaled(sum, low + high, w, 0u, x.sums.x + x.sums.y, x.scale);
}
