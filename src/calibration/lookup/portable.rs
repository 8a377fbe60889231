//! Plain Rust, which the compiler vectorises with what every CPU of the target has.

use std::mem::MaybeUninit;

use super::simd::{Simd, StreamFence};

#[derive(Debug, Clone, Copy)]
pub struct Portable;

// SAFETY: `count` compares each edge with the score.
unsafe impl Simd for Portable {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn top_bits(self, values: &[u32; 16]) -> u16 {
        (0..16).fold(0, |bits, at| bits | (values[at] as i32 >> 31) as u16 & 1 << at)
    }

    #[inline(always)]
    fn count(self, edges: &[f64; 8], score: f64) -> u32 {
        edges.iter().map(|&edge| u32::from(edge <= score)).sum()
    }

    #[inline(always)]
    fn transpose(self, rows: [&[f64; 4]; 8]) -> [[f64; 8]; 4] {
        std::array::from_fn(|column| rows.map(|row| row[column]))
    }

    #[inline(always)]
    fn stream(self, out: &mut [MaybeUninit<f64>; 8], values: [f64; 8], _: &StreamFence) {
        *out = values.map(MaybeUninit::new);
    }
}
