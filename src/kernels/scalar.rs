//! The lane operations in plain Rust: the definition that every vector instruction set must match.

use super::lanes::{LANES, Lanes};
use half::{bf16, f16};
use std::array::from_fn;

#[derive(Clone, Copy, Debug)]
pub struct Scalar;

type Floats = [f32; LANES];

impl Lanes for Scalar {
    type Floats = Floats;
    type Bytes = [u8; 32];

    fn splat(self, value: f32) -> Floats {
        [value; LANES]
    }
    fn load(self, values: &Floats) -> Floats {
        *values
    }
    fn to_array(self, x: Floats) -> Floats {
        x
    }
    fn load_f16(self, bytes: &[u8; 16]) -> Floats {
        from_fn(|i| f16::from_le_bytes([bytes[2 * i], bytes[2 * i + 1]]).to_f32_const())
    }
    fn load_bf16(self, bytes: &[u8; 16]) -> Floats {
        from_fn(|i| bf16::from_le_bytes([bytes[2 * i], bytes[2 * i + 1]]).to_f32())
    }
    fn load_i8(self, bytes: &[u8; LANES]) -> Floats {
        bytes.map(|byte| f32::from(byte as i8))
    }
    fn to_f16(self, x: Floats) -> [u16; LANES] {
        x.map(|value| f16::from_f32_const(value).to_bits())
    }
    fn to_i8(self, x: [Floats; 4]) -> [i8; 32] {
        from_fn(|i| x[i / LANES][i % LANES].round_ties_even() as i8)
    }

    fn add(self, a: Floats, b: Floats) -> Floats {
        from_fn(|i| a[i] + b[i])
    }
    fn mul(self, a: Floats, b: Floats) -> Floats {
        from_fn(|i| a[i] * b[i])
    }
    fn div(self, a: Floats, b: Floats) -> Floats {
        from_fn(|i| a[i] / b[i])
    }
    fn fma(self, a: Floats, b: Floats, c: Floats) -> Floats {
        from_fn(|i| a[i].mul_add(b[i], c[i]))
    }
    fn max(self, a: Floats, b: Floats) -> Floats {
        from_fn(|i| if a[i] > b[i] { a[i] } else { b[i] })
    }
    fn min(self, a: Floats, b: Floats) -> Floats {
        from_fn(|i| if a[i] < b[i] { a[i] } else { b[i] })
    }
    fn abs(self, x: Floats) -> Floats {
        x.map(f32::abs)
    }
    fn swap_pairs(self, x: Floats) -> Floats {
        from_fn(|i| x[i ^ 1])
    }
    fn low_bits_as_exponent(self, x: Floats) -> Floats {
        x.map(|value| f32::from_bits(value.to_bits() << 23))
    }
    fn zero_if_less(self, a: Floats, b: Floats, value: Floats) -> Floats {
        from_fn(|i| if a[i] < b[i] { 0.0 } else { value[i] })
    }

    fn load_bytes(self, bytes: &[u8; 32]) -> [u8; 32] {
        *bytes
    }
    fn field(self, x: [u8; 32], shift: i32, mask: u8) -> [u8; 32] {
        x.map(|byte| (if shift < 0 { byte << -shift } else { byte >> shift }) & mask)
    }
    fn or(self, a: [u8; 32], b: [u8; 32]) -> [u8; 32] {
        from_fn(|i| a[i] | b[i])
    }
    fn dot<const BITS: usize, const R: usize>(
        self,
        codes: &[[u8; 32]],
        inputs: [&[[i8; 4]]; R],
        starts: [&i32; R],
    ) -> [Floats; R] {
        from_fn(|row| {
            let mut sums = [*starts[row]; LANES];
            for (codes, inputs) in codes.iter().zip(inputs[row]) {
                for (i, &code) in codes.iter().enumerate() {
                    sums[i / 4] += i32::from(code) * i32::from(inputs[i % 4]);
                }
            }
            bytemuck::cast(sums)
        })
    }
}
