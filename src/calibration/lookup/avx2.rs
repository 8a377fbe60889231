//! Four edges a compare.

use std::arch::x86_64::*;

use super::{Index, search};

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

    pub fn rank<'a>(self, index: impl Fn(usize) -> &'a Index, scores: &[f64], ranks: &mut [u32]) {
        // SAFETY: only `detect` makes a `Self`, and it found these features.
        unsafe { rank(index, scores, ranks) }
    }
}

#[target_feature(enable = "avx2,bmi2,popcnt")]
fn rank<'a>(index: impl Fn(usize) -> &'a Index, scores: &[f64], ranks: &mut [u32]) {
    search(index, scores, ranks, |edges: &[f64; 4], score| {
        // SAFETY: the array holds the four floats that this reads.
        let edges = unsafe { _mm256_loadu_pd(edges.as_ptr()) };
        let reached = _mm256_cmp_pd::<_CMP_LE_OQ>(edges, _mm256_set1_pd(score));
        _mm256_movemask_pd(reached).count_ones()
    });
}
