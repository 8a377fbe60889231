//! Plain Rust, which the compiler vectorises with what every CPU of the target has.

use super::simd::Simd;

#[derive(Debug, Clone, Copy)]
pub struct Portable;

// SAFETY: `count` compares each edge with the score.
unsafe impl Simd for Portable {
    #[inline(always)]
    fn top_bits(self, values: &[u32; 16]) -> u16 {
        (0..16).fold(0, |bits, at| bits | (values[at] as i32 >> 31) as u16 & 1 << at)
    }

    #[inline(always)]
    fn count(self, edges: &[f64; 8], score: f64) -> u32 {
        edges.iter().map(|&edge| u32::from(edge <= score)).sum()
    }
}
