// Rotates keys, and writes them and the values to their pages in F16.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let heads = call.args.heads;
    let route = route_of(group.x, group.y);
    for (var dim = thread; dim < heads.dim; dim += THREADS) {
        put_half(route.head_at, dim * PAGE_TOKENS + route.place, rotated(route.key_at, group.y, dim));
        put_half(route.head_at + heads.values_at, route.place * heads.padded_dim + dim, rows[route.value_at + dim]);
    }
}
