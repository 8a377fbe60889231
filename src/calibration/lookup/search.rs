//! The stages of a search. Each runs over the whole block, so that cache misses overlap.

use super::{BLOCK, HAS_EDGES, Index, Query, Ranks, WINDOW, prefetch};

/// Calls `each` for every row, and `per_line` for one row in each cache line of floats.
#[inline(always)]
fn in_lines(rows: usize, per_line: impl Fn(usize), mut each: impl FnMut(usize)) {
    for line in 0..rows / 8 {
        per_line(8 * line);
        for offset in 0..8 {
            each(8 * line + offset);
        }
    }
    for row in rows / 8 * 8..rows {
        each(row);
    }
}

#[inline(always)]
fn for_each_bit(words: [u64; BLOCK / 64], mut each: impl FnMut(usize)) {
    for (word, mut bits) in words.into_iter().enumerate() {
        while bits != 0 {
            each(64 * word + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

/// The search that every back end compiles with its own instructions. `top_bits` gathers the
/// highest bit of each value, and `count` gives how many edges of a window are at most the score.
#[inline(always)]
pub fn search<'a>(
    index: impl Fn(usize) -> &'a Index,
    Query { scores, streams, cold }: Query,
    ranks: &mut Ranks,
    top_bits: impl Fn(&[u32; 16]) -> u16,
    count: impl Fn(&[f64; WINDOW], f64) -> u32,
) {
    let mut positions = [0; BLOCK];
    for (row, (position, &score)) in positions.iter_mut().zip(scores).enumerate() {
        *position = index(row).grid.ruler.position(score);
    }

    let rows = scores.len().min(BLOCK);
    let cell = |row: usize| index(row).grid.cell_at(positions[row]);
    let fetch_streams = |row: usize| {
        streams.iter().for_each(|stream| prefetch(stream.wrapping_add(BLOCK + row)));
    };
    if cold {
        let mut starts = [&0; BLOCK];
        in_lines(rows, fetch_streams, |row| {
            starts[row] = &index(row).starts[cell(row)];
            prefetch(starts[row]);
        });
        (0..rows).for_each(|row| ranks[row] = *starts[row]);
    } else {
        in_lines(rows, fetch_streams, |row| ranks[row] = index(row).starts[cell(row)]);
    }

    let pending: [u64; BLOCK / 64] = std::array::from_fn(|word| {
        let quarters = ranks[64 * word..][..64].as_chunks().0.iter().map(&top_bits);
        let bits = quarters.rfold(0, |bits, quarter| bits << 16 | u64::from(quarter));
        bits & u64::MAX.unbounded_shr((64 * word + 64).saturating_sub(rows) as u32)
    });
    let window = |row: usize, start: u32| -> &[f64; WINDOW] {
        index(row).edges[start as usize..].first_chunk().expect("edges are padded")
    };
    if cold {
        for_each_bit(pending, |row| {
            let window = window(row, ranks[row] & !HAS_EDGES);
            prefetch(&window[0]);
            prefetch(&window[WINDOW - 1]);
        });
    }
    for_each_bit(pending, |row| {
        let start = ranks[row] & !HAS_EDGES;
        ranks[row] = match count(window(row, start), scores[row]) {
            reached if reached < WINDOW as u32 => start + reached,
            _ => index(row).search_cell(scores[row]),
        };
    });

    if scores.iter().fold(false, |any, score| any | score.is_nan()) {
        for row in (0..rows).filter(|&row| scores[row].is_nan()) {
            ranks[row] = index(row).nan_rank();
        }
    }
}
