//! The search with 256-bit vectors.

use std::arch::x86_64::*;

use super::search::search;
use super::{Index, Query, Ranks};

/// Proof that the CPU has AVX2.
#[derive(Debug, Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        found.then_some(Self(()))
    }

    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi2,popcnt")]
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

#[target_feature(enable = "avx2,bmi2,popcnt")]
fn rank<'a>(index: impl Fn(usize) -> &'a Index, query: Query, ranks: &mut Ranks) {
    let top_bits = |values: &[u32; 16]| {
        // SAFETY: the array holds the two halves that this reads.
        let halves = [0, 8].map(|at| unsafe { _mm256_loadu_ps(values[at..].as_ptr().cast()) });
        (_mm256_movemask_ps(halves[0]) | _mm256_movemask_ps(halves[1]) << 8) as u16
    };
    let count = |edges: &[f64; 8], score| {
        // SAFETY: the array holds the two halves that this reads.
        let halves = [0, 4].map(|at| unsafe { _mm256_loadu_pd(edges[at..].as_ptr()) });
        let reached =
            |half| _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_LE_OQ>(half, _mm256_set1_pd(score)));
        (reached(halves[0]) | reached(halves[1]) << 4).count_ones()
    };
    search(index, query, ranks, top_bits, count);
}
