//! The lane operations for x86-64 with AVX-512 and its byte dot products, VNNI. A vector has sixteen lanes.

use super::avx2::Avx2;
use super::lanes::{LANES, Lanes, at};
use std::arch::x86_64::*;

/// Made only by [`Avx512::detect`], so a value proves that the processor has the features.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(Avx2);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let has_features = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        Avx2::detect().filter(|_| has_features).map(Self)
    }

    /// Runs `kernel`, which is inlined into a function compiled with the features.
    #[inline(always)]
    pub fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(kernel) }
    }

    #[inline(always)]
    fn load_halves<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> __m256i {
        // SAFETY: `self` proves the features, and each read is the size of its array.
        unsafe { _mm256_loadu2_m128i(eights(1).as_ptr().cast(), eights(0).as_ptr().cast()) }
    }

    /// One group of [`Lanes::dot`].
    #[inline(always)]
    fn add_group<const R: usize, const V: usize>(
        self,
        group: usize,
        codes: [__m512i; V],
        inputs: [&[[i8; 4]]; R],
        sums: &mut [[__m512i; V]; R],
    ) {
        // SAFETY: `self` proves the features.
        unsafe {
            for (sums, inputs) in sums.iter_mut().zip(inputs) {
                let inputs = _mm512_set1_epi32(bytemuck::cast(inputs[group]));
                for (sum, codes) in sums.iter_mut().zip(codes) {
                    *sum = _mm512_dpbusd_epi32(*sum, codes, inputs);
                }
            }
        }
    }
}

impl Lanes for Avx512 {
    const WIDTH: usize = 2 * LANES;
    const IS_ROOMY: bool = true;
    type Floats = __m512;
    type Bytes = __m512i;
    type Eight = Avx2;

    #[inline(always)]
    fn eight(self) -> Avx2 {
        self.0
    }
    #[inline(always)]
    fn eight_of(self, x: __m512, index: usize) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { if index == 0 { _mm512_castps512_ps256(x) } else { _mm512_extractf32x8_ps::<1>(x) } }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_set1_ps(value) }
    }
    #[inline(always)]
    fn load(self, values: &[f32]) -> __m512 {
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe { _mm512_loadu_ps(at::<f32, { Self::WIDTH }>(values, 0).as_ptr()) }
    }
    #[inline(always)]
    fn store(self, x: __m512, out: &mut [f32]) {
        // SAFETY: `self` proves the features, and the write is the size of the slice.
        unsafe { _mm512_storeu_ps(out[..Self::WIDTH].as_mut_ptr(), x) }
    }
    #[inline(always)]
    fn load_f16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_cvtph_ps(self.load_halves(eights)) }
    }
    #[inline(always)]
    fn load_bf16<'a>(self, eights: impl Fn(usize) -> &'a [u8; 16]) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(self.load_halves(eights)))) }
    }
    #[inline(always)]
    fn load_f32<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_castsi512_ps(self.load_bytes(eights)) }
    }
    #[inline(always)]
    fn load_i8<'a>(self, eights: impl Fn(usize) -> &'a [u8; LANES]) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe {
            let bytes = _mm_set_epi64x(i64::from_le_bytes(*eights(1)), i64::from_le_bytes(*eights(0)));
            _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes))
        }
    }

    #[inline(always)]
    fn add(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_add_ps(a, b) }
    }
    #[inline(always)]
    fn mul(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_mul_ps(a, b) }
    }
    #[inline(always)]
    fn div(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_div_ps(a, b) }
    }
    #[inline(always)]
    fn fma(self, a: __m512, b: __m512, c: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_fmadd_ps(a, b, c) }
    }
    #[inline(always)]
    fn max(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_max_ps(a, b) }
    }
    #[inline(always)]
    fn min(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_min_ps(a, b) }
    }
    #[inline(always)]
    fn low_bits_as_exponent(self, x: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(x))) }
    }
    #[inline(always)]
    fn zero_if_less(self, a: __m512, b: __m512, value: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(a, b), value) }
    }

    #[inline(always)]
    fn load_bytes<'a>(self, eights: impl Fn(usize) -> &'a [u8; 32]) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe {
            let low = _mm512_castsi256_si512(self.0.load_bytes(|_| eights(0)));
            _mm512_inserti64x4::<1>(low, self.0.load_bytes(|_| eights(1)))
        }
    }
    #[inline(always)]
    fn field(self, x: __m512i, shift: i32, mask: u8) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe {
            let count = _mm_cvtsi32_si128(shift.abs());
            let moved = if shift < 0 { _mm512_sll_epi16(x, count) } else { _mm512_srl_epi16(x, count) };
            _mm512_and_si512(moved, _mm512_set1_epi8(mask as i8))
        }
    }
    #[inline(always)]
    fn or(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_or_si512(a, b) }
    }
    #[inline(always)]
    fn look_up(self, table: [u8; 16], x: __m512i) -> __m512i {
        // SAFETY: `self` proves the features, and the read is the size of the array.
        unsafe { _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table.as_ptr().cast())), x) }
    }
    #[inline(always)]
    fn dot<const BITS: usize, const R: usize, const V: usize>(
        self,
        codes: &[[__m512i; V]],
        inputs: [&[[i8; 4]]; R],
        starts: [&i32; R],
    ) -> [[__m512; V]; R] {
        // SAFETY: `self` proves the features.
        unsafe {
            let mut sums = [[_mm512_setzero_si512(); V]; R];
            for (sums, start) in sums.iter_mut().zip(starts) {
                *sums = [_mm512_set1_epi32(*start); V];
            }
            for_each_group!(codes, |group| self.add_group(group, codes[group], inputs, &mut sums));
            let mut out = [[_mm512_setzero_ps(); V]; R];
            for (out, sum) in out.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *out = _mm512_castsi512_ps(*sum);
            }
            out
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        self.0.prefetch(address);
    }
    #[inline(always)]
    fn prefetch_for_later(self, address: *const u8) {
        self.0.prefetch_for_later(address);
    }
}
