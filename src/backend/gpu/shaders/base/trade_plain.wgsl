// Trades a value with the thread whose index differs by the bit `distance`, through workgroup memory.

var<workgroup> traded: array<vec4<f32>, THREADS>;

fn trade(thread: u32, value: vec4<f32>, distance: u32) -> vec4<f32> {
    traded[thread] = value;
    workgroupBarrier();
    let other = traded[thread ^ distance];
    workgroupBarrier();
    return other;
}
