//! 512-bit vectors.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use super::Simd;
use super::avx2;

/// Proof that the CPU has AVX-512, which every `unsafe` block here relies on.
#[derive(Debug, Clone, Copy)]
pub struct Avx512(avx2::Avx2);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        avx2::Avx2::detect().filter(|_| found).map(Self)
    }
}

impl Simd for Avx512 {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512dq,avx512vl,bmi2,popcnt")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: only `detect` makes a `Self`, and it found these features.
        unsafe { run(work) }
    }

    #[inline(always)]
    fn top_bits(self, values: &[u32; 16]) -> u16 {
        // SAFETY: the array holds the sixteen values that this reads.
        unsafe { _mm512_movepi32_mask(_mm512_loadu_si512(values.as_ptr().cast())) }
    }

    #[inline(always)]
    fn count(self, edges: &[f64; 8], score: f64) -> u32 {
        // SAFETY: the array holds the eight floats that this reads.
        let reached = unsafe {
            _mm512_cmp_pd_mask::<_CMP_GE_OQ>(_mm512_set1_pd(score), _mm512_loadu_pd(edges.as_ptr()))
        };
        reached.count_ones()
    }

    #[inline(always)]
    fn transpose(self, rows: [&[f64; 4]; 4]) -> [[f64; 4]; 4] {
        self.0.transpose(rows)
    }

    #[inline(always)]
    fn stream(self, out: &mut [MaybeUninit<f64>; 4], values: [f64; 4]) {
        self.0.stream(out, values);
    }
}
