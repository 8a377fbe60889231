//! The x86-64 back end with 512-bit vectors.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use super::avx2;
use super::simd::{Simd, StreamFence};

/// Proof that the CPU has AVX-512, which every `unsafe` block here relies on.
#[derive(Debug, Clone, Copy)]
pub struct Avx512(avx2::Avx2);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let has_features = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        avx2::Avx2::detect().filter(|_| has_features).map(Self)
    }
}

// SAFETY: `count` counts one bit for each ordered compare.
unsafe impl Simd for Avx512 {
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
    fn transpose(self, rows: [&[f64; 4]; 8]) -> [[f64; 8]; 4] {
        // SAFETY: a vector is eight floats.
        unsafe {
            let [a, b, c, d] = [
                join(rows[0], rows[2]),
                join(rows[1], rows[3]),
                join(rows[4], rows[6]),
                join(rows[5], rows[7]),
            ];
            let even = (_mm512_unpacklo_pd(a, b), _mm512_unpacklo_pd(c, d));
            let odd = (_mm512_unpackhi_pd(a, b), _mm512_unpackhi_pd(c, d));
            std::mem::transmute::<[__m512d; 4], [[f64; 8]; 4]>([
                opaque(_mm512_shuffle_f64x2::<0x88>(even.0, even.1)),
                opaque(_mm512_shuffle_f64x2::<0x88>(odd.0, odd.1)),
                opaque(_mm512_shuffle_f64x2::<0xdd>(even.0, even.1)),
                opaque(_mm512_shuffle_f64x2::<0xdd>(odd.0, odd.1)),
            ])
        }
    }

    #[inline(always)]
    fn stream(self, out: &mut [MaybeUninit<f64>; 8], values: [f64; 8], fence: &StreamFence) {
        let line: *mut __m512d = out.as_mut_ptr().cast();
        if line.is_aligned() {
            // SAFETY: both arrays hold eight floats, and `out` is aligned.
            unsafe { _mm512_stream_pd(line.cast(), _mm512_loadu_pd(values.as_ptr())) }
        } else {
            self.0.stream(out, values, fence);
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn join(low: &[f64; 4], high: &[f64; 4]) -> __m512d {
    // SAFETY: each array holds the four floats that this reads.
    let (low, high) = unsafe { (_mm256_loadu_pd(low.as_ptr()), _mm256_loadu_pd(high.as_ptr())) };
    _mm512_insertf64x4::<1>(_mm512_castpd256_pd512(low), high)
}

/// Hides where the lanes came from, or the compiler would load them again one by one.
#[inline]
#[target_feature(enable = "avx512f")]
fn opaque(mut lanes: __m512d) -> __m512d {
    // SAFETY: it holds no instruction.
    unsafe {
        asm!("/* {} */", inout(zmm_reg) lanes, options(pure, nomem, nostack, preserves_flags))
    };
    lanes
}
