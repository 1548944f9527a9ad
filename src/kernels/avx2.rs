//! The lane operations for x86-64 with AVX2, FMA and F16C, and for the same with AVX-VNNI's byte dot products.

use super::lanes::{Eight, LANES, Lanes, at};
use std::arch::x86_64::*;
use std::mem::transmute;

/// Made only by `detect`, so a value proves that the processor has the features.
#[derive(Clone, Copy, Debug)]
pub struct Avx2<const HAS_VNNI: bool = false>(());

pub type AvxVnni = Avx2<true>;

impl<const HAS_VNNI: bool> Avx2<HAS_VNNI> {
    pub fn detect() -> Option<Self> {
        let has_features = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && (!HAS_VNNI || is_x86_feature_detected!("avxvnni"));
        has_features.then_some(Self(()))
    }

    /// Runs `kernel`, which is inlined into a function compiled with the features.
    #[inline(always)]
    pub fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn without_vnni<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn with_vnni<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves the features.
        unsafe { if HAS_VNNI { with_vnni(kernel) } else { without_vnni(kernel) } }
    }

    /// One group of [`Lanes::dot`]. Without VNNI, pairs are summed in 16 bits. A pair's product is at most 128 times the
    /// largest code, which fits once for eight-bit codes, four times for six-bit codes, and eight times for shorter ones.
    #[inline(always)]
    fn add_group<const BITS: usize, const R: usize, const V: usize>(
        self,
        group: usize,
        codes: [__m256i; V],
        inputs: [&[[i8; 4]]; R],
        sums: &mut [[__m256i; V]; R],
    ) {
        // SAFETY: `self` proves the features.
        unsafe {
            for (sums, inputs) in sums.iter_mut().zip(inputs) {
                let inputs = _mm256_set1_epi32(bytemuck::cast(inputs[group]));
                for (sum, codes) in sums.iter_mut().zip(codes) {
                    if HAS_VNNI {
                        *sum = _mm256_dpbusd_avx_epi32(*sum, codes, inputs);
                        continue;
                    }
                    let pairs = _mm256_maddubs_epi16(codes, inputs);
                    let added = if BITS == 8 {
                        _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
                    } else {
                        _mm256_add_epi16(*sum, pairs)
                    };
                    *sum = if R > 1 { in_order(added) } else { added };
                }
            }
        }
    }
}

impl<const HAS_VNNI: bool> Lanes for Avx2<HAS_VNNI> {
    const WIDTH: usize = LANES;
    const IS_ROOMY: bool = false;
    type Floats = __m256;
    type Bytes = __m256i;
    type Eight = Self;

    #[inline(always)]
    fn eight(self) -> Self {
        self
    }
    #[inline(always)]
    fn eight_of(self, x: __m256, _index: usize) -> __m256 {
        x
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_set1_ps(value) }
    }
    #[inline(always)]
    fn load(self, values: &[f32]) -> __m256 {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe { transmute(*at::<f32, LANES>(values, 0)) }
    }
    #[inline(always)]
    fn store(self, x: __m256, out: &mut [f32]) {
        out[..LANES].copy_from_slice(&self.to_array(x));
    }
    #[inline(always)]
    fn load_f16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> __m256 {
        let bytes = eights(0);
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe { _mm256_cvtph_ps(_mm_loadu_si128(bytes.as_ptr().cast())) }
    }
    #[inline(always)]
    fn load_bf16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> __m256 {
        let bytes = eights(0);
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe {
            let wide = _mm256_cvtepu16_epi32(_mm_loadu_si128(bytes.as_ptr().cast()));
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(wide))
        }
    }
    #[inline(always)]
    fn load_f32<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> __m256 {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe { transmute(*eights(0)) }
    }
    #[inline(always)]
    fn load_i8<'a>(self, eights: impl Fn(usize) -> &'a [u8; LANES]) -> __m256 {
        let bytes = eights(0);
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe { _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(bytes.as_ptr().cast()))) }
    }

    #[inline(always)]
    fn add(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_add_ps(a, b) }
    }
    #[inline(always)]
    fn mul(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_mul_ps(a, b) }
    }
    #[inline(always)]
    fn div(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_div_ps(a, b) }
    }
    #[inline(always)]
    fn fma(self, a: __m256, b: __m256, c: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_fmadd_ps(a, b, c) }
    }
    #[inline(always)]
    fn max(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_max_ps(a, b) }
    }
    #[inline(always)]
    fn min(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_min_ps(a, b) }
    }
    #[inline(always)]
    fn low_bits_as_exponent(self, x: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(x))) }
    }
    #[inline(always)]
    fn zero_if_less(self, a: __m256, b: __m256, value: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(a, b), value) }
    }

    #[inline(always)]
    fn load_bytes<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> __m256i {
        let bytes = eights(0);
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
    }
    #[inline(always)]
    fn field(self, x: __m256i, shift: i32, mask: u8) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe {
            let count = _mm_cvtsi32_si128(shift.abs());
            let moved = if shift < 0 { _mm256_sll_epi16(x, count) } else { _mm256_srl_epi16(x, count) };
            _mm256_and_si256(moved, _mm256_set1_epi8(mask as i8))
        }
    }
    #[inline(always)]
    fn or(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_or_si256(a, b) }
    }
    #[inline(always)]
    fn look_up(self, table: [u8; 16], x: __m256i) -> __m256i {
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe { _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast())), x) }
    }
    #[inline(always)]
    fn dot<const BITS: usize, const R: usize, const V: usize>(
        self,
        codes: &[[__m256i; V]],
        inputs: [&[[i8; 4]]; R],
        starts: [&i32; R],
    ) -> [[__m256; V]; R] {
        // SAFETY: `self` proves the features.
        unsafe {
            let mut sums = [[_mm256_setzero_si256(); V]; R];
            // Sums of 32 bits can begin at their starts. Adding those last takes one register more than there are.
            let has_wide_sums = HAS_VNNI || BITS == 8;
            if has_wide_sums {
                for (sums, start) in sums.iter_mut().zip(starts) {
                    *sums = [_mm256_set1_epi32(*start); V];
                }
            }
            for_each_group!(codes, |group| self.add_group::<BITS, R, V>(group, codes[group], inputs, &mut sums));
            let mut out = [[_mm256_setzero_ps(); V]; R];
            for ((out, sums), start) in out.iter_mut().zip(sums).zip(starts) {
                for (out, sum) in out.iter_mut().zip(sums) {
                    let wide = if has_wide_sums {
                        sum
                    } else {
                        _mm256_add_epi32(_mm256_madd_epi16(sum, _mm256_set1_epi16(1)), _mm256_set1_epi32(*start))
                    };
                    *out = _mm256_castsi256_ps(wide);
                }
            }
            out
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: `self` proves the features, and a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
    #[inline(always)]
    fn prefetch_for_later(self, address: *const u8) {
        // SAFETY: `self` proves the features, and a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }
}

impl<const HAS_VNNI: bool> Eight for Avx2<HAS_VNNI> {
    #[inline(always)]
    fn to_array(self, x: __m256) -> [f32; LANES] {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe { transmute(x) }
    }
    #[inline(always)]
    fn to_f16(self, x: __m256) -> [u16; LANES] {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe { transmute(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x)) }
    }
    #[inline(always)]
    fn to_i8(self, x: [__m256; 4]) -> [i8; 32] {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        unsafe {
            let low = _mm256_packs_epi32(_mm256_cvtps_epi32(x[0]), _mm256_cvtps_epi32(x[1]));
            let high = _mm256_packs_epi32(_mm256_cvtps_epi32(x[2]), _mm256_cvtps_epi32(x[3]));
            let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            transmute(_mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), order))
        }
    }
    #[inline(always)]
    fn half_sums(self, codes: [i8; 32]) -> [i32; 2] {
        // SAFETY: `self` proves the features, and both types are plain data of one size.
        let quarters: [i64; 4] = unsafe {
            // Only unsigned bytes can be summed in one instruction, so each is first raised by 128.
            let raised = _mm256_xor_si256(transmute::<[i8; 32], __m256i>(codes), _mm256_set1_epi8(i8::MIN));
            transmute(_mm256_sad_epu8(raised, _mm256_setzero_si256()))
        };
        [(quarters[0] + quarters[1]) as i32 - 16 * 128, (quarters[2] + quarters[3]) as i32 - 16 * 128]
    }
    #[inline(always)]
    fn abs(self, x: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_andnot_ps(_mm256_set1_ps(-0.0), x) }
    }
    #[inline(always)]
    fn swap_pairs(self, x: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_permute_ps::<0b10_11_00_01>(x) }
    }
}

/// Keeps the compiler from regrouping a running sum into a tree, which would need more registers than there are.
#[inline]
#[target_feature(enable = "avx2")]
fn in_order(mut sum: __m256i) -> __m256i {
    // SAFETY: the assembly is empty.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}
