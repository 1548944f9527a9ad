// The short convolution and its SiLU. A thread takes one channel of one span. The grid is [run of channels][span].

struct Args {
    spans_at: u32,
    state_words: u32,
    x_at: u32,
    out_at: u32,
    channels: u32,
    taps: u32,
    // [tap][channel]
    filter_at: u32,
}

// Inputs are counted through the state's history, oldest first, and then through the span's rows.
fn input_of(span: Span, channel: u32, index: u32) -> f32 {
    let args = call.args;
    let history = args.taps - 1u;
    if index < history {
        return states[span.state_at + index * args.channels + channel];
    }
    return rows[args.x_at + (span.first_row + index - history) * padded(args.channels) + channel];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = id + call.origin.xyz;
    let args = call.args;
    let span = span_of(group.y);
    let channel = group.x * THREADS + thread;
    if channel >= args.channels {
        return;
    }
    for (var row = 0u; row < span.row_count; row++) {
        var sum = 0.0;
        for (var tap = 0u; tap < args.taps; tap++) {
            sum = fma(input_of(span, channel, row + tap), vectors[args.filter_at + tap * args.channels + channel], sum);
        }
        rows[args.out_at + (span.first_row + row) * padded(args.channels) + channel] = sum * sigmoid(vec4(sum)).x;
    }
    for (var age = 0u; age + 1u < args.taps; age++) {
        states[span.state_at + age * args.channels + channel] = input_of(span, channel, span.row_count + age);
    }
}
