//! The lane operations in plain Rust: the definition that every vector instruction set must match.

use super::lanes::{Eight, LANES, Lanes, at};
use half::{bf16, f16};
use std::array::from_fn;

/// Tests run it at sixteen lanes too, which checks the kernels' logic at that width on any processor.
#[derive(Clone, Copy, Debug)]
pub struct Scalar<const WIDTH: usize = LANES>;

impl<const WIDTH: usize> Scalar<WIDTH> {
    /// It needs no features. But a function that held the plain form of many kernels would take minutes to compile.
    #[inline(never)]
    pub fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

impl<const WIDTH: usize> Lanes for Scalar<WIDTH> {
    const WIDTH: usize = WIDTH;
    const IS_ROOMY: bool = WIDTH > LANES;
    type Floats = [f32; WIDTH];
    type Bytes = [[u8; 4]; WIDTH];
    type Eight = Scalar;

    fn eight(self) -> Scalar {
        Scalar
    }
    fn eight_of(self, x: Self::Floats, index: usize) -> [f32; LANES] {
        *at(&x, index * LANES)
    }

    fn splat(self, value: f32) -> Self::Floats {
        [value; WIDTH]
    }
    fn load(self, values: &[f32]) -> Self::Floats {
        *at(values, 0)
    }
    fn store(self, x: Self::Floats, out: &mut [f32]) {
        out[..WIDTH].copy_from_slice(&x);
    }
    #[inline(never)]
    fn load_f16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> Self::Floats {
        from_fn(|i| f16::from_le_bytes(lane(eights(i / LANES), i)).to_f32_const())
    }
    fn load_bf16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> Self::Floats {
        from_fn(|i| bf16::from_le_bytes(lane(eights(i / LANES), i)).to_f32())
    }
    fn load_f32<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> Self::Floats {
        self.load_bytes(eights).map(f32::from_le_bytes)
    }
    fn load_i8<'a>(self, eights: impl Fn(usize) -> &'a [u8; LANES]) -> Self::Floats {
        from_fn(|i| f32::from(i8::from_le_bytes(lane(eights(i / LANES), i))))
    }

    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|i| a[i] + b[i])
    }
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|i| a[i] * b[i])
    }
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|i| a[i] / b[i])
    }
    fn fma(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
        from_fn(|i| a[i].mul_add(b[i], c[i]))
    }
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|i| if a[i] > b[i] { a[i] } else { b[i] })
    }
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|i| if a[i] < b[i] { a[i] } else { b[i] })
    }
    fn low_bits_as_exponent(self, x: Self::Floats) -> Self::Floats {
        x.map(|value| f32::from_bits(value.to_bits() << 23))
    }
    fn zero_if_less(self, a: Self::Floats, b: Self::Floats, value: Self::Floats) -> Self::Floats {
        from_fn(|i| if a[i] < b[i] { 0.0 } else { value[i] })
    }

    fn load_bytes<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> Self::Bytes {
        from_fn(|i| lane(eights(i / LANES), i))
    }
    fn field(self, x: Self::Bytes, shift: i32, mask: u8) -> Self::Bytes {
        x.map(|bytes| bytes.map(|byte| (if shift < 0 { byte << -shift } else { byte >> shift }) & mask))
    }
    fn or(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes {
        from_fn(|i| from_fn(|byte| a[i][byte] | b[i][byte]))
    }
    fn look_up(self, table: [u8; 16], x: Self::Bytes) -> Self::Bytes {
        x.map(|bytes| bytes.map(|byte| table[usize::from(byte)]))
    }
    #[inline(never)]
    fn dot<const BITS: usize, const R: usize, const V: usize>(
        self,
        codes: &[[Self::Bytes; V]],
        inputs: [&[[i8; 4]]; R],
        starts: [&i32; R],
    ) -> [[Self::Floats; V]; R] {
        let dot = |row: usize, vector: usize| {
            let mut sums = [*starts[row]; WIDTH];
            for (codes, inputs) in codes.iter().zip(inputs[row]) {
                for (i, &code) in codes[vector].as_flattened().iter().enumerate() {
                    sums[i / 4] += i32::from(code) * i32::from(inputs[i % 4]);
                }
            }
            sums.map(|sum| f32::from_bits(sum as u32))
        };
        from_fn(|row| from_fn(|vector| dot(row, vector)))
    }
}

impl Eight for Scalar {
    fn to_array(self, x: Self::Floats) -> [f32; LANES] {
        x
    }
    fn to_f16(self, x: Self::Floats) -> [u16; LANES] {
        x.map(|value| f16::from_f32_const(value).to_bits())
    }
    fn to_i8(self, x: [Self::Floats; 4]) -> [i8; 32] {
        from_fn(|i| x[i / LANES][i % LANES].round_ties_even() as i8)
    }
    fn half_sums(self, codes: [i8; 32]) -> [i32; 2] {
        [&codes[..16], &codes[16..]].map(|half| half.iter().copied().map(i32::from).sum())
    }
    fn abs(self, x: Self::Floats) -> Self::Floats {
        x.map(f32::abs)
    }
    fn swap_pairs(self, x: Self::Floats) -> Self::Floats {
        from_fn(|i| x[i ^ 1])
    }
}

/// The bytes of a vector's lane, from those of its eight.
fn lane<const BYTES: usize>(eight: &[u8], index: usize) -> [u8; BYTES] {
    *at(eight, index % LANES * BYTES)
}
