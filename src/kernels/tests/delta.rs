//! Recurrent layers.

use super::{bits, noise};
use crate::kernels::InstructionSet;
use crate::kernels::delta::{Delta, Gates};
use crate::kernels::pool::Pool;

#[test]
fn a_recurrent_layer_gives_the_same_bits_on_any_route() {
    let shape = Delta { key_heads: 2, value_heads: 4, key_dim: 76, value_dim: 104, taps: 4, cycled: false };
    let filter = noise(9, shape.taps * shape.channels());
    let tokens = 11;
    let run = |set: InstructionSet, threads: usize, at_once: usize| {
        let mut pool = Pool::new(threads);
        let mut state = vec![0.0; shape.state_len()];
        let mut rows = noise(10, tokens * shape.channels());
        let mut out = vec![f32::NAN; tokens * shape.value_width()];
        let pieces = rows.chunks_mut(at_once * shape.channels()).zip(out.chunks_mut(at_once * shape.value_width()));
        for (rows, out) in pieces {
            shape.convolve(set, &mut pool, &filter, &mut state, rows);
            shape.recur(set, &mut pool, &mut state, rows, |_, head| Gates::new(head as f32, 1.0, -0.1, 0.0), out);
        }
        assert!(out.iter().all(|value| value.is_normal()));
        bits(&[out, state].concat())
    };
    let sets = InstructionSet::available();
    let whole = run(sets[0], 1, tokens);
    for set in sets {
        for (threads, at_once) in [(2, 1), (3, 4)] {
            assert!(run(set, threads, at_once) == whole, "{set:?}, {threads} threads, {at_once} rows");
        }
    }
}
