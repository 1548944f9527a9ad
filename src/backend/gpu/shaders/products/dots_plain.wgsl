// The exact dot of sixteen signed bytes with sixteen others, in floats. They hold every such sum, in any order, and
// are multiplied faster than integers where there is no packed instruction.

alias Dot = f32;

fn dot_of_words(a: u32, b: u32) -> Dot {
    return dot(vec4<f32>(unpack4xI8(a)), vec4<f32>(unpack4xI8(b)));
}

fn dot_of_codes(a: vec4<u32>, b: vec4<u32>) -> Dot {
    return dot_of_words(a.x, b.x) + dot_of_words(a.y, b.y) + dot_of_words(a.z, b.z) + dot_of_words(a.w, b.w);
}
