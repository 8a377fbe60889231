//! Plain Rust, which the compiler vectorises with what every CPU of the target has.

use super::{Index, search};

pub fn rank<'a>(index: impl Fn(usize) -> &'a Index, scores: &[f64], ranks: &mut [u32]) {
    search(index, scores, ranks, |edges: &[f64; 4], score| {
        edges.iter().map(|&edge| u32::from(edge <= score)).sum()
    });
}
