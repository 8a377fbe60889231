//! Plain Rust, which the compiler vectorises with what every CPU of the target has.

use super::search::search;
use super::{Index, Query, Ranks};

pub fn rank<'a>(index: impl Fn(usize) -> &'a Index, query: Query, ranks: &mut Ranks) {
    let top_bits = |values: &[u32; 16]| {
        (0..16).fold(0, |bits, at| bits | (values[at] as i32 >> 31) as u16 & 1 << at)
    };
    let count = |edges: &[f64; 8], score| edges.iter().map(|&edge| u32::from(edge <= score)).sum();
    search(index, query, ranks, top_bits, count);
}
