//! The search with 512-bit vectors.

use std::arch::x86_64::*;

use super::search::search;
use super::{Index, Query, Ranks};

/// Proof that the CPU has AVX-512.
#[derive(Debug, Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        found.then_some(Self(()))
    }

    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512dq,bmi2,popcnt")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: only `detect` makes a `Self`, and it found these features.
        unsafe { run(work) }
    }

    pub fn rank<'a>(self, index: impl Fn(usize) -> &'a Index, query: Query, ranks: &mut Ranks) {
        // SAFETY: only `detect` makes a `Self`, and it found these features.
        unsafe { rank(index, query, ranks) }
    }
}

#[target_feature(enable = "avx512f,avx512dq,bmi2,popcnt")]
fn rank<'a>(index: impl Fn(usize) -> &'a Index, query: Query, ranks: &mut Ranks) {
    let top_bits = |values: &[u32; 16]| {
        // SAFETY: the array holds the sixteen values that this reads.
        _mm512_movepi32_mask(unsafe { _mm512_loadu_si512(values.as_ptr().cast()) })
    };
    let count = |edges: &[f64; 8], score| {
        // SAFETY: the array holds the eight floats that this reads.
        let edges = unsafe { _mm512_loadu_pd(edges.as_ptr()) };
        _mm512_cmp_pd_mask::<_CMP_LE_OQ>(edges, _mm512_set1_pd(score)).count_ones()
    };
    search(index, query, ranks, top_bits, count);
}
