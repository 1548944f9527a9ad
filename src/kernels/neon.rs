//! The lane operations for 64-bit Arm with the dot-product extension, and for the same with I8MM's products of byte
//! matrices. Eight lanes are two registers.

use super::lanes::{Eight, LANES, Lanes, ROUNDER, at};
use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::mem::transmute;

type Floats = [float32x4_t; 2];
type Bytes = [uint8x16_t; 2];

/// Made only by `detect`, so a value proves that the processor has the features.
#[derive(Clone, Copy, Debug)]
pub struct Neon<const HAS_I8MM: bool = false>(());

pub type I8mm = Neon<true>;

impl<const HAS_I8MM: bool> Neon<HAS_I8MM> {
    pub fn detect() -> Option<Self> {
        let has_features =
            is_aarch64_feature_detected!("dotprod") && (!HAS_I8MM || is_aarch64_feature_detected!("i8mm"));
        has_features.then_some(Self(()))
    }

    /// Runs `kernel`, which is inlined into a function compiled with the features.
    #[inline(always)]
    pub fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        fn without_i8mm<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "neon,dotprod,i8mm")]
        fn with_i8mm<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves the features.
        unsafe { if HAS_I8MM { with_i8mm(kernel) } else { without_i8mm(kernel) } }
    }

    /// [`Lanes::dot`] for one row, and the four lanes of one register of the codes.
    #[inline(always)]
    fn dot_of_row<const BITS: usize, const V: usize>(
        self,
        codes: &[[Bytes; V]],
        register: usize,
        inputs: &[[i8; 4]],
        start: i32,
    ) -> float32x4_t {
        // SAFETY: `self` proves the features, and each read is of one array.
        unsafe {
            // `sdot` is signed. Flipping the top bit subtracts the zero point of eight-bit codes, and shorter ones fit.
            let flip = vdupq_n_u8(if BITS == 8 { 0x80 } else { 0 });
            let mut sum = vdupq_n_s32(if BITS == 8 { ROUNDER.to_bits() as i32 } else { start });
            for (codes, inputs) in codes.as_chunks::<4>().0.iter().zip(inputs.as_chunks::<4>().0) {
                let inputs = vld1q_s8(inputs.as_ptr().cast());
                sum = sdot::<0>(sum, veorq_u8(codes[0].as_flattened()[register], flip), inputs);
                sum = sdot::<1>(sum, veorq_u8(codes[1].as_flattened()[register], flip), inputs);
                sum = sdot::<2>(sum, veorq_u8(codes[2].as_flattened()[register], flip), inputs);
                sum = sdot::<3>(sum, veorq_u8(codes[3].as_flattened()[register], flip), inputs);
            }
            vreinterpretq_f32_s32(sum)
        }
    }

    /// The same for two rows at once. Each instruction meets two lanes with both rows, over two groups.
    #[inline(always)]
    fn dots_of_pair<const V: usize>(
        self,
        codes: &[[Bytes; V]],
        register: usize,
        inputs: [&[[i8; 4]]; 2],
        starts: [i32; 2],
    ) -> [float32x4_t; 2] {
        assert!(HAS_I8MM);
        // SAFETY: `self` proves the features, and each read is of one array.
        unsafe {
            // Both are `[lane][row]`, for lanes 0 and 1, and for lanes 2 and 3.
            let mut low = vld1q_s32([starts; 2].as_ptr().cast());
            let mut high = low;
            for (pair, [first, second]) in codes.as_chunks().0.iter().enumerate() {
                let first = vreinterpretq_u32_u8(first.as_flattened()[register]);
                let second = vreinterpretq_u32_u8(second.as_flattened()[register]);
                let rows = [*at::<_, 2>(inputs[0], 2 * pair), *at(inputs[1], 2 * pair)];
                let rows = vld1q_s8(rows.as_ptr().cast());
                low = usmmla(low, vzip1q_u32(first, second), rows);
                high = usmmla(high, vzip2q_u32(first, second), rows);
            }
            [vreinterpretq_f32_s32(vuzp1q_s32(low, high)), vreinterpretq_f32_s32(vuzp2q_s32(low, high))]
        }
    }
}

impl<const HAS_I8MM: bool> Lanes for Neon<HAS_I8MM> {
    const WIDTH: usize = LANES;
    const IS_ROOMY: bool = false;
    type Floats = Floats;
    type Bytes = Bytes;
    type Eight = Self;

    #[inline(always)]
    fn eight(self) -> Self {
        self
    }
    #[inline(always)]
    fn eight_of(self, x: Floats, _index: usize) -> Floats {
        x
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe { [vdupq_n_f32(value); 2] }
    }
    #[inline(always)]
    fn load(self, values: &[f32]) -> Floats {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe { transmute(*at::<f32, LANES>(values, 0)) }
    }
    #[inline(always)]
    fn store(self, x: Floats, out: &mut [f32]) {
        out[..LANES].copy_from_slice(&self.to_array(x));
    }
    #[inline(always)]
    fn load_f16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> Floats {
        let bytes = eights(0);
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe {
            let (low, high);
            asm!("fcvtl {low:v}.4s, {x:v}.4h", "fcvtl2 {high:v}.4s, {x:v}.8h", low = out(vreg) low, high = lateout(vreg) high, x = in(vreg) vld1q_u8(bytes.as_ptr()), options(pure, nomem, nostack));
            [low, high]
        }
    }
    #[inline(always)]
    fn load_bf16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> Floats {
        let bytes = eights(0);
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe {
            let x = vreinterpretq_u16_u8(vld1q_u8(bytes.as_ptr()));
            [
                vreinterpretq_f32_u32(vshll_n_u16::<16>(vget_low_u16(x))),
                vreinterpretq_f32_u32(vshll_high_n_u16::<16>(x)),
            ]
        }
    }
    #[inline(always)]
    fn load_f32<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> Floats {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe { transmute(*eights(0)) }
    }
    #[inline(always)]
    fn load_i8<'a>(self, eights: impl Fn(usize) -> &'a [u8; LANES]) -> Floats {
        let bytes = eights(0);
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe {
            let x = vmovl_s8(vld1_s8(bytes.as_ptr().cast()));
            [vcvtq_f32_s32(vmovl_s16(vget_low_s16(x))), vcvtq_f32_s32(vmovl_high_s16(x))]
        }
    }

    #[inline(always)]
    fn add(self, a: Floats, b: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe { [vaddq_f32(a[0], b[0]), vaddq_f32(a[1], b[1])] }
    }
    #[inline(always)]
    fn mul(self, a: Floats, b: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe { [vmulq_f32(a[0], b[0]), vmulq_f32(a[1], b[1])] }
    }
    #[inline(always)]
    fn div(self, a: Floats, b: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe { [vdivq_f32(a[0], b[0]), vdivq_f32(a[1], b[1])] }
    }
    #[inline(always)]
    fn fma(self, a: Floats, b: Floats, c: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe { [vfmaq_f32(c[0], a[0], b[0]), vfmaq_f32(c[1], a[1], b[1])] }
    }
    #[inline(always)]
    fn max(self, a: Floats, b: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe { [vbslq_f32(vcgtq_f32(a[0], b[0]), a[0], b[0]), vbslq_f32(vcgtq_f32(a[1], b[1]), a[1], b[1])] }
    }
    #[inline(always)]
    fn min(self, a: Floats, b: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe { [vbslq_f32(vcltq_f32(a[0], b[0]), a[0], b[0]), vbslq_f32(vcltq_f32(a[1], b[1]), a[1], b[1])] }
    }
    #[inline(always)]
    fn low_bits_as_exponent(self, x: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe {
            [
                vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(x[0]))),
                vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(x[1]))),
            ]
        }
    }
    #[inline(always)]
    fn zero_if_less(self, a: Floats, b: Floats, value: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe {
            [
                vbslq_f32(vcltq_f32(a[0], b[0]), vdupq_n_f32(0.0), value[0]),
                vbslq_f32(vcltq_f32(a[1], b[1]), vdupq_n_f32(0.0), value[1]),
            ]
        }
    }

    #[inline(always)]
    fn load_bytes<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> Bytes {
        let bytes = eights(0);
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe { transmute(*bytes) }
    }
    #[inline(always)]
    fn field(self, x: Bytes, shift: i32, mask: u8) -> Bytes {
        // SAFETY: `self` proves the features.
        unsafe {
            let (left, mask) = (vdupq_n_s8(-shift as i8), vdupq_n_u8(mask));
            [vandq_u8(vshlq_u8(x[0], left), mask), vandq_u8(vshlq_u8(x[1], left), mask)]
        }
    }
    #[inline(always)]
    fn or(self, a: Bytes, b: Bytes) -> Bytes {
        // SAFETY: `self` proves the features.
        unsafe { [vorrq_u8(a[0], b[0]), vorrq_u8(a[1], b[1])] }
    }
    #[inline(always)]
    fn look_up(self, table: [u8; 16], x: Bytes) -> Bytes {
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe {
            let table = vld1q_u8(table.as_ptr());
            [vqtbl1q_u8(table, x[0]), vqtbl1q_u8(table, x[1])]
        }
    }
    #[inline(always)]
    fn dot<const BITS: usize, const R: usize, const V: usize>(
        self,
        codes: &[[Bytes; V]],
        inputs: [&[[i8; 4]]; R],
        starts: [&i32; R],
    ) -> [[Floats; V]; R] {
        let mut out = [[self.splat(0.0); V]; R];
        let paired = if HAS_I8MM { R / 2 * 2 } else { 0 };
        for register in 0..2 * V {
            for row in (0..paired).step_by(2) {
                let dots = self.dots_of_pair(codes, register, *at(&inputs, row), [*starts[row], *starts[row + 1]]);
                out[row].as_flattened_mut()[register] = dots[0];
                out[row + 1].as_flattened_mut()[register] = dots[1];
            }
            for row in paired..R {
                out[row].as_flattened_mut()[register] =
                    self.dot_of_row::<BITS, V>(codes, register, inputs[row], *starts[row]);
            }
        }
        out
    }
}

impl<const HAS_I8MM: bool> Eight for Neon<HAS_I8MM> {
    #[inline(always)]
    fn to_array(self, x: Floats) -> [f32; LANES] {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe { transmute(x) }
    }
    #[inline(always)]
    fn to_f16(self, x: Floats) -> [u16; LANES] {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe {
            let halves: uint16x8_t;
            asm!("fcvtn {y:v}.4h, {low:v}.4s", "fcvtn2 {y:v}.8h, {high:v}.4s", y = out(vreg) halves, low = in(vreg) x[0], high = in(vreg) x[1], options(pure, nomem, nostack));
            transmute(halves)
        }
    }
    #[inline(always)]
    fn to_i8(self, x: [Floats; 4]) -> [i8; 32] {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe {
            let mut bytes = [vdup_n_s8(0); 4];
            for (bytes, [low, high]) in bytes.iter_mut().zip(x) {
                *bytes = vqmovn_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(low)), vcvtnq_s32_f32(high)));
            }
            transmute(bytes)
        }
    }
    #[inline(always)]
    fn half_sums(self, codes: [i8; 32]) -> [i32; 2] {
        // SAFETY: `self` proves the features, and each read is half of the array.
        unsafe { [vaddlvq_s8(vld1q_s8(codes.as_ptr())).into(), vaddlvq_s8(vld1q_s8(codes[16..].as_ptr())).into()] }
    }
    #[inline(always)]
    fn abs(self, x: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe { [vabsq_f32(x[0]), vabsq_f32(x[1])] }
    }
    #[inline(always)]
    fn swap_pairs(self, x: Floats) -> Floats {
        // SAFETY: `self` proves the features.
        unsafe { [vrev64q_f32(x[0]), vrev64q_f32(x[1])] }
    }
}

/// Adds to each lane the dot product of its four signed bytes with group `GROUP` of `inputs`.
/// The intrinsic for this instruction isn't stable.
#[inline]
#[target_feature(enable = "neon,dotprod")]
fn sdot<const GROUP: usize>(mut sum: int32x4_t, codes: uint8x16_t, inputs: int8x16_t) -> int32x4_t {
    // SAFETY: the function's features include the instruction, which touches only registers.
    unsafe {
        asm!(
            "sdot {sum:v}.4s, {codes:v}.16b, {inputs:v}.4b[{group}]",
            sum = inout(vreg) sum, codes = in(vreg) codes, inputs = in(vreg) inputs, group = const GROUP,
            options(pure, nomem, nostack),
        );
    }
    sum
}

/// Adds to `sums`, `[lane][row]`, the dot products of two lanes' eight unsigned codes with two rows' eight inputs.
/// The intrinsic for this instruction isn't stable either.
#[inline]
#[target_feature(enable = "neon,i8mm")]
fn usmmla(mut sums: int32x4_t, codes: uint32x4_t, inputs: int8x16_t) -> int32x4_t {
    // SAFETY: the function's features include the instruction, which touches only registers.
    unsafe {
        asm!(
            "usmmla {sums:v}.4s, {codes:v}.16b, {inputs:v}.16b",
            sums = inout(vreg) sums, codes = in(vreg) codes, inputs = in(vreg) inputs,
            options(pure, nomem, nostack),
        );
    }
    sums
}
