//! What an instruction set must supply, and the functions that are built from it.
//!
//! Every operation is exact or rounds as IEEE 754 says, so all implementations give the same bits. A vector is one or
//! two *eights* of lanes. Each lane works for an output of its own, so the width changes no result. Whatever is summed
//! along the lanes goes through [`Eight`], and so has one order everywhere.

/// The lanes of one eight.
pub const LANES: usize = 8;
/// The eights of the widest vector.
pub const MOST_EIGHTS: usize = 2;

/// Near this value, floats are the integers. Adding it rounds, and adding an integer to its bits adds to its value.
pub const ROUNDER: f32 = 12_582_912.0;

pub trait Lanes: Copy + Send + Sync {
    /// The lanes of a vector.
    const WIDTH: usize;
    const EIGHTS: usize = Self::WIDTH / LANES;
    /// Whether 32 vectors fit the registers, rather than 16.
    const IS_ROOMY: bool;
    /// An `f32` for each lane.
    type Floats: Copy;
    /// Four bytes for each lane.
    type Bytes: Copy;
    /// The same processor, at eight lanes.
    type Eight: Eight;

    #[inline(always)]
    fn width(self) -> usize {
        Self::WIDTH
    }
    fn eight(self) -> Self::Eight;
    fn eight_of(self, x: Self::Floats, index: usize) -> <Self::Eight as Lanes>::Floats;

    fn splat(self, value: f32) -> Self::Floats;
    /// The first `WIDTH` values.
    fn load(self, values: &[f32]) -> Self::Floats;
    fn store(self, x: Self::Floats, out: &mut [f32]);
    /// Like all loads of bytes, this asks for each eight's by its index, since they may lie apart.
    fn load_f16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> Self::Floats;
    fn load_bf16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> Self::Floats;
    fn load_f32<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> Self::Floats;
    fn load_i8<'a>(self, eights: impl Fn(usize) -> &'a [u8; LANES]) -> Self::Floats;

    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`, rounded once.
    fn fma(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// `if a > b { a } else { b }`
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `if a < b { a } else { b }`
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// Moves each lane's low nine bits into its sign and exponent.
    fn low_bits_as_exponent(self, x: Self::Floats) -> Self::Floats;
    /// `if a < b { 0.0 } else { value }`
    fn zero_if_less(self, a: Self::Floats, b: Self::Floats, value: Self::Floats) -> Self::Floats;

    fn load_bytes<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> Self::Bytes;
    /// Shifts each byte right (left if negative), then keeps the bits of `mask`, which must not have left the byte.
    fn field(self, x: Self::Bytes, shift: i32, mask: u8) -> Self::Bytes;
    fn or(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    /// Replaces each byte, which is under 16, with its entry in `table`.
    fn look_up(self, table: [u8; 16], x: Self::Bytes) -> Self::Bytes;
    /// For each of `R` rows and `V` vectors, in each lane: [`ROUNDER`] plus the sum of `(code - zero) * input`, exactly.
    ///
    /// Codes are unsigned, of `BITS` bits, and `zero` is 128 for eight. A row's start is the bits of `ROUNDER`, less
    /// `zero * sum(inputs)`. No input, and no sum of an aligned pair of inputs, is beyond ±128. Codes and inputs come
    /// in four or eight groups of four; six-bit codes only in four.
    fn dot<const BITS: usize, const R: usize, const V: usize>(
        self,
        codes: &[[Self::Bytes; V]],
        inputs: [&[[i8; 4]]; R],
        starts: [&i32; R],
    ) -> [[Self::Floats; V]; R];

    /// Hints that this address, which need not be valid, will soon be read.
    fn prefetch(self, _address: *const u8) {}
    /// The same for an address that is wanted later, and so only in the second-level cache.
    fn prefetch_for_later(self, _address: *const u8) {}
}

/// An instruction set whose vectors have eight lanes, with the operations that are needed only at that width.
pub trait Eight: Lanes {
    fn to_array(self, x: Self::Floats) -> [f32; LANES];
    fn to_f16(self, x: Self::Floats) -> [u16; LANES];
    /// Rounds values within ±127 to the nearest integer, ties to even.
    fn to_i8(self, x: [Self::Floats; 4]) -> [i8; 32];
    /// The sums of the first sixteen codes and of the others.
    fn half_sums(self, codes: [i8; 32]) -> [i32; 2];
    fn abs(self, x: Self::Floats) -> Self::Floats;
    /// Exchanges lanes 0 and 1, 2 and 3, and so on.
    fn swap_pairs(self, x: Self::Floats) -> Self::Floats;
}

/// `e^x`, within two units in the last place. Below -60 it is exactly 0, so that no product with it underflows.
#[inline(always)]
pub fn exp<L: Lanes>(l: L, x: L::Floats) -> L::Floats {
    // This leaves the power of two, with the exponent's bias, in the low bits.
    const BIASED: f32 = ROUNDER + 127.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let floor = l.splat(-60.0);
    let clamped = l.min(l.splat(60.0), l.max(floor, x));
    let rounded = l.fma(clamped, l.splat(std::f32::consts::LOG2_E), l.splat(BIASED));
    let power = l.add(rounded, l.splat(-BIASED));
    let rest = l.fma(power, l.splat(-LN_2_LOW), l.fma(power, l.splat(-LN_2_HIGH), clamped));
    let mut series = l.splat(1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = l.fma(series, rest, l.splat(coefficient));
    }
    l.zero_if_less(x, floor, l.mul(series, l.low_bits_as_exponent(rounded)))
}

#[inline(always)]
pub fn exp_of<L: Eight>(l: L, x: f32) -> f32 {
    l.to_array(exp(l, l.splat(x)))[0]
}

#[inline(always)]
pub fn sigmoid<L: Lanes>(l: L, x: L::Floats) -> L::Floats {
    let one = l.splat(1.0);
    l.div(one, l.add(one, exp(l, l.mul(x, l.splat(-1.0)))))
}

/// The one order in which lanes are added together.
#[inline(always)]
pub fn sum<L: Eight>(l: L, x: L::Floats) -> f32 {
    let v = l.to_array(x);
    ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]))
}

#[inline(always)]
pub fn largest<L: Eight>(l: L, x: L::Floats) -> f32 {
    let v = l.to_array(l.max(x, l.swap_pairs(x)));
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    larger(larger(v[0], v[4]), larger(v[2], v[6]))
}

/// Loads up to a vector of values, with zeros after them.
#[inline(always)]
pub fn load_padded<L: Lanes>(l: L, values: &[f32]) -> L::Floats {
    if values.len() >= L::WIDTH {
        return l.load(values);
    }
    let mut padded = [0.0; MOST_EIGHTS * LANES];
    padded[..values.len()].copy_from_slice(values);
    l.load(&padded)
}

/// Stores as many lanes as `out` has room for.
#[inline(always)]
pub fn store_partial<L: Lanes>(l: L, x: L::Floats, out: &mut [f32]) {
    if out.len() >= L::WIDTH {
        return l.store(x, out);
    }
    let mut padded = [0.0; MOST_EIGHTS * LANES];
    l.store(x, &mut padded);
    out.copy_from_slice(&padded[..out.len()]);
}

/// The `N` items from `start` on.
#[inline(always)]
pub fn at<T, const N: usize>(items: &[T], start: usize) -> &[T; N] {
    items[start..start + N].try_into().expect("the range has N items")
}
