//! The x86-64 back end with 256-bit vectors.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use super::simd::{Simd, StreamFence};

/// Proof that the CPU has AVX2, which every `unsafe` block here relies on.
#[derive(Debug, Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let has_features = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        has_features.then_some(Self(()))
    }
}

// SAFETY: `count` counts one bit for each ordered compare.
unsafe impl Simd for Avx2 {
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
    fn transpose(self, rows: [&[f64; 4]; 8]) -> [[f64; 8]; 4] {
        // SAFETY: a vector is four floats.
        unsafe {
            let [a, b, c, d] = transpose_four([rows[0], rows[1], rows[2], rows[3]]);
            let [e, f, g, h] = transpose_four([rows[4], rows[5], rows[6], rows[7]]);
            std::mem::transmute::<[__m256d; 8], [[f64; 8]; 4]>([a, e, b, f, c, g, d, h])
        }
    }

    #[inline(always)]
    fn stream(self, out: &mut [MaybeUninit<f64>; 8], values: [f64; 8], _: &StreamFence) {
        let halves: *mut __m256d = out.as_mut_ptr().cast();
        if halves.is_aligned() {
            // SAFETY: both arrays hold the two halves that this copies, and `out` is aligned.
            unsafe {
                _mm256_stream_pd(halves.cast(), _mm256_loadu_pd(values.as_ptr()));
                _mm256_stream_pd(halves.add(1).cast(), _mm256_loadu_pd(values.as_ptr().add(4)));
            }
        } else {
            out.write_copy_of_slice(&values);
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn transpose_four([a, b, c, d]: [&[f64; 4]; 4]) -> [__m256d; 4] {
    let join = |low: &[f64; 4], high: &[f64; 4], at: usize| {
        // SAFETY: both slices hold the two floats that this reads.
        unsafe { _mm256_loadu2_m128d(high[at..at + 2].as_ptr(), low[at..at + 2].as_ptr()) }
    };
    let (first, last) = ((join(a, c, 0), join(b, d, 0)), (join(a, c, 2), join(b, d, 2)));
    [
        opaque(_mm256_unpacklo_pd(first.0, first.1)),
        opaque(_mm256_unpackhi_pd(first.0, first.1)),
        opaque(_mm256_unpacklo_pd(last.0, last.1)),
        opaque(_mm256_unpackhi_pd(last.0, last.1)),
    ]
}

/// Hides where the lanes came from, or the compiler would load them again one by one.
#[inline]
#[target_feature(enable = "avx2")]
fn opaque(mut lanes: __m256d) -> __m256d {
    // SAFETY: it holds no instruction.
    unsafe {
        asm!("/* {} */", inout(ymm_reg) lanes, options(pure, nomem, nostack, preserves_flags))
    };
    lanes
}
