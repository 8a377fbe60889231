//! 256-bit vectors.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use super::Simd;

/// Proof that the CPU has AVX2, which every `unsafe` block here relies on.
#[derive(Debug, Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        found.then_some(Self(()))
    }
}

impl Simd for Avx2 {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi2,popcnt")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: only `detect` makes a `Self`, and it found these features.
        unsafe { run(work) }
    }

    #[inline(always)]
    fn top_bits(self, values: &[u32; 16]) -> u16 {
        let values: *const f32 = values.as_ptr().cast();
        // SAFETY: the array holds the two halves that this reads.
        unsafe {
            let (low, high) = (_mm256_loadu_ps(values), _mm256_loadu_ps(values.add(8)));
            (_mm256_movemask_ps(low) | _mm256_movemask_ps(high) << 8) as u16
        }
    }

    #[inline(always)]
    fn count(self, edges: &[f64; 8], score: f64) -> u32 {
        // SAFETY: the array holds the two halves that this reads.
        unsafe {
            let score = _mm256_set1_pd(score);
            let low = _mm256_cmp_pd::<_CMP_GE_OQ>(score, _mm256_loadu_pd(edges.as_ptr()));
            let high = _mm256_cmp_pd::<_CMP_GE_OQ>(score, _mm256_loadu_pd(edges.as_ptr().add(4)));
            let both = _mm256_blend_ps::<0x55>(_mm256_castpd_ps(low), _mm256_castpd_ps(high));
            _mm256_movemask_ps(both).count_ones()
        }
    }

    #[inline(always)]
    fn transpose(self, rows: [&[f64; 4]; 4]) -> [[f64; 4]; 4] {
        let [a, b, c, d] = [rows[0].as_ptr(), rows[1].as_ptr(), rows[2].as_ptr(), rows[3].as_ptr()];
        // SAFETY: each array holds the two halves that this reads, and a vector is four floats.
        unsafe {
            let (ac, bd) = (_mm256_loadu2_m128d(c, a), _mm256_loadu2_m128d(d, b));
            let first = [_mm256_unpacklo_pd(ac, bd), _mm256_unpackhi_pd(ac, bd)];
            let (ac, bd) =
                (_mm256_loadu2_m128d(c.add(2), a.add(2)), _mm256_loadu2_m128d(d.add(2), b.add(2)));
            let columns =
                [first[0], first[1], _mm256_unpacklo_pd(ac, bd), _mm256_unpackhi_pd(ac, bd)];
            std::mem::transmute::<[__m256d; 4], [[f64; 4]; 4]>(columns)
        }
    }

    #[inline(always)]
    fn stream(self, out: &mut [MaybeUninit<f64>; 4], values: [f64; 4]) {
        let out: *mut __m256d = out.as_mut_ptr().cast();
        // SAFETY: both arrays hold four floats, and only an aligned one is streamed to.
        unsafe {
            let values = _mm256_loadu_pd(values.as_ptr());
            if out.is_aligned() {
                _mm256_stream_pd(out.cast(), values)
            } else {
                out.write_unaligned(values)
            }
        }
    }
}
