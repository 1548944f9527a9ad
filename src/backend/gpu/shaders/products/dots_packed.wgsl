// The exact dot of sixteen signed bytes with sixteen others, by the adapter's own instruction.

alias Dot = i32;

fn dot_of_codes(a: vec4<u32>, b: vec4<u32>) -> Dot {
    return dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}
