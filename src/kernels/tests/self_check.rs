//! The check that an instruction set passes before it is chosen.

use crate::kernels::{InstructionSet, self_check};

#[test]
fn every_set_passes_the_self_check() {
    let sample = self_check::sample(InstructionSet::fastest());
    // Results that overflowed or vanished would agree whatever the kernels did.
    assert!(sample.iter().all(|&bits| f32::from_bits(bits).is_normal()));
    for set in InstructionSet::available() {
        assert!(self_check::sample(set) == sample, "{set:?}");
        assert!(set.is_trusted(), "{set:?}");
    }
}

#[test]
fn an_untested_set_is_passed_over_for_one_wrong_bit() {
    let wide_is_wrong = |set| {
        let mut sample = self_check::sample(set);
        sample[0] ^= u32::from(matches!(set, InstructionSet::WideScalar(_)));
        sample
    };
    let wide_first = || InstructionSet::available().into_iter().rev().collect();
    assert_eq!(self_check::first_trusted(wide_first(), self_check::sample).unwrap().name(), "wide scalar");
    assert_eq!(self_check::first_trusted(wide_first(), wide_is_wrong).unwrap().name(), "scalar");
}
