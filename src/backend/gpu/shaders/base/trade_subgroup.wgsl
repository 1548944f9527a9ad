// Trades a value with the thread whose index differs by the bit `distance`, within subgroups of at least eight.

fn trade(thread: u32, value: vec4<f32>, distance: u32) -> vec4<f32> {
    return subgroupShuffleXor(value, distance);
}
