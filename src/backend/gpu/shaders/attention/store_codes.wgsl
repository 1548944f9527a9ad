// Rotates keys, and writes them and the values to their pages as eight-bit codes with scales.

const_assert 4u * TEAM == KEY_BLOCK;

fn peak_of(quad: vec4<f32>) -> f32 {
    return largest(vec4(bounded_size(quad.x), bounded_size(quad.y), bounded_size(quad.z), bounded_size(quad.w)));
}

fn codes_of(quad: vec4<f32>, scale: f32) -> vec4<i32> {
    let inverse = select(0.0, 1.0 / max(scale, 1e-30), scale > 1e-30);
    return clamp(vec4<i32>(round(quad * inverse)), vec4(-127), vec4(127));
}

fn store_key(thread: u32, row: u32, route: Route) {
    let heads = call.args.heads;
    for (var start = 0u; start < heads.dim; start += 4u * THREADS) {
        let first = start + 4u * thread;
        var key = vec4(0.0);
        for (var i = 0u; i < 4u && first + i < heads.dim; i++) {
            key[i] = rotated(route.key_at, row, first + i);
        }
        // The codes go by the scale as it will be read, which for a tiny one has fewer bits.
        let stored = pack2x16float(vec2(nearest_half(team_max(thread, vec4(peak_of(key))).x / 127.0), 0.0));
        let codes = bitcast<vec4<u32>>(codes_of(key, unpack2x16float(stored).x));
        if thread % TEAM == 0u && first < heads.dim {
            put_cell(route.head_at + heads.key_scales_at, first / KEY_BLOCK * PAGE_TOKENS + route.place, 16u, stored);
        }
        for (var i = 0u; i < 4u && first + i < heads.dim; i++) {
            put_cell(route.head_at, (first + i) * PAGE_TOKENS + route.place, 8u, codes[i]);
        }
    }
}

fn store_value(thread: u32, route: Route) {
    let heads = call.args.heads;
    var peak = 0.0;
    for (var dim = 4u * thread; dim < heads.dim; dim += 4u * THREADS) {
        peak = max(peak, peak_of(row_quad(route.value_at, dim, heads.dim)));
    }
    let scale = workgroup_max(thread, vec4(peak)).x / 127.0;
    if thread == 0u {
        atomicStore(&pages[route.head_at + heads.value_scales_at + route.place], bitcast<u32>(scale));
    }
    for (var dim = 4u * thread; dim < heads.padded_dim; dim += 4u * THREADS) {
        let word = pack4xI8(codes_of(row_quad(route.value_at, dim, heads.dim), scale));
        atomicStore(&pages[route.head_at + heads.values_at + (route.place * heads.padded_dim + dim) / 4u], word);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let route = route_of(group.x, group.y);
    store_key(thread, group.y, route);
    store_value(thread, route);
}
