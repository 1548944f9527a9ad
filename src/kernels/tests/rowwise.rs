//! Activations and norms.

use super::{bits, noise};
use crate::kernels::InstructionSet;
use crate::kernels::rowwise::{self, Activation};

#[test]
fn activations_and_norms_match_their_definitions_on_every_set() {
    let x: Vec<f32> = noise(8, 1003).iter().map(|value| value.powi(3) * 100.0).collect();
    let mean_square = x.iter().map(|&x| f64::from(x * x)).sum::<f64>() / 1003.0;
    let ones = vec![1.0; x.len()];
    let check = |kernel: &dyn Fn(InstructionSet, &mut [f32]), definition: &dyn Fn(f64) -> f64| {
        let mut results = InstructionSet::available().into_iter().map(|set| {
            let mut out = x.clone();
            kernel(set, &mut out);
            out
        });
        let first = results.next().unwrap();
        for (&x, &got) in x.iter().zip(&first) {
            let expected = definition(f64::from(x));
            assert!((f64::from(got) - expected).abs() < 1e-5 * expected.abs().max(1.0), "{x}: {got} for {expected}");
        }
        assert!(results.all(|other| bits(&other) == bits(&first)));
    };
    check(&|set, out| rowwise::gate(set, Activation::Silu, out, &ones), &|x| x / (1.0 + (-x).exp()));
    let clamped = |x: f64| x.min(7.0) / (1.0 + (-1.702 * x.min(7.0)).exp()) * (x.clamp(-7.0, 7.0) + 1.0);
    check(&|set, out| rowwise::gate(set, Activation::Clamped, out, &x), &clamped);
    check(&|set, out| rowwise::gate(set, Activation::Sigmoid, out, &ones), &|x| 1.0 / (1.0 + (-x).exp()));
    let gelu = |x: f64| 0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    check(&|set, out| rowwise::gate(set, Activation::Gelu, out, &ones), &gelu);
    check(&|set, out| rowwise::soft_cap(set, 30.0, out), &|x| 30.0 * (x / 30.0).tanh());
    check(&|set, out| rowwise::rms_norm(set, &x, &ones, 0.5, out), &|x| x / (mean_square + 0.5).sqrt());
}
