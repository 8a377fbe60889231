//! The Arm back end, with 128-bit vectors. It has a kernel only where that takes fewer instructions
//! than the portable code.

use std::arch::aarch64::*;

use super::simd::Simd;

/// Every 64-bit Arm target of this crate has NEON, which each `unsafe` block here relies on.
#[derive(Debug, Clone, Copy)]
pub struct Neon;

// SAFETY: `count` adds up one for each ordered compare.
unsafe impl Simd for Neon {
    #[inline(always)]
    fn top_bits(self, values: &[u32; 16]) -> u16 {
        const BITS: [u16; 16] =
            [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768];
        // SAFETY: both arrays hold the sixteen values that this reads.
        unsafe {
            let (halves, bits) =
                (vld1q_s16_x4(values.as_ptr().cast()), vld1q_u16_x2(BITS.as_ptr()));
            let low = vcltzq_s16(vuzp2q_s16(halves.0, halves.1));
            let high = vcltzq_s16(vuzp2q_s16(halves.2, halves.3));
            vaddvq_u16(vorrq_u16(vandq_u16(low, bits.0), vandq_u16(high, bits.1)))
        }
    }

    #[inline(always)]
    fn count(self, edges: &[f64; 8], score: f64) -> u32 {
        // SAFETY: the array holds the eight floats that this reads.
        unsafe {
            let (edges, score) = (vld1q_f64_x4(edges.as_ptr()), vdupq_n_f64(score));
            let low = vaddq_u64(vcleq_f64(edges.0, score), vcleq_f64(edges.1, score));
            let high = vaddq_u64(vcleq_f64(edges.2, score), vcleq_f64(edges.3, score));
            vaddvq_u64(vaddq_u64(low, high)).wrapping_neg() as u32
        }
    }
}
