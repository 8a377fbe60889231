//! Turns the entries that a search found into columns of bounds and values.

use super::entry::{Entry, stretched};
use crate::calibration::lookup::{BLOCK, Simd};

/// Three columns of up to [`BLOCK`] rows.
pub trait Sink: Sized {
    /// What it gives once it is full.
    type Filled;

    /// Takes rows `8 i` to `8 i + 7` from `eight(i)`, and each row that is left over from `one`.
    fn fill(
        self,
        simd: impl Simd,
        eight: impl Fn(usize) -> [[f64; 8]; 3],
        one: impl Fn(usize) -> [f64; 3],
    ) -> Self::Filled;

    /// Takes each score's bounds and value from the entry that was `found` for it.
    #[inline(always)]
    fn read<'a, F>(
        self,
        simd: impl Simd,
        found: &[F; BLOCK],
        entry: impl Fn(&F) -> &'a Entry,
        scores: &[f64],
    ) -> Self::Filled {
        let (found_eights, eights) = (found.as_chunks().0, scores.as_chunks().0);
        self.fill(
            simd,
            #[inline(always)]
            |at| read_eight(simd, &found_eights[at], &entry, eights[at]),
            #[inline(always)]
            |row| entry(&found[row]).at(scores[row]),
        )
    }
}

/// Evaluates eight rows into vectors of their lower bounds, upper bounds and values.
#[inline(always)]
pub fn read_eight<'a, F>(
    simd: impl Simd,
    found: &[F; 8],
    entry: impl Fn(&F) -> &'a Entry,
    scores: [f64; 8],
) -> [[f64; 8]; 3] {
    let mut entries = [&Entry::NAN.0; 8];
    for at in 0..8 {
        entries[at] = &entry(&found[at]).0;
    }
    let [lowers, uppers, intercepts, slopes] = simd.transpose(entries);
    let mut values = [0.0; 8];
    for at in 0..8 {
        values[at] = Entry([lowers[at], uppers[at], intercepts[at], slopes[at]]).at(scores[at])[2];
    }
    [lowers, uppers, values]
}

/// Writes what `evaluate` makes of each row's entry and score, for a kind whose entries are not
/// bounds and a line.
#[inline(always)]
pub fn map_entries<const N: usize>(
    simd: impl Simd,
    entries: &[&Entry; BLOCK],
    scores: &[f64],
    mut out: [&mut [f64; BLOCK]; N],
    evaluate: impl Fn([f64; 4], f64) -> [f64; N],
) {
    let (eights, rest) = scores.as_chunks::<8>();
    for (eight, (entries, scores)) in entries.as_chunks::<8>().0.iter().zip(eights).enumerate() {
        let [a, b, c, d] = simd.transpose(std::array::from_fn(|at| &entries[at].0));
        let mut values = [[0.0; 8]; N];
        for at in 0..8 {
            set_lane(&mut values, at, evaluate([a[at], b[at], c[at], d[at]], scores[at]));
        }
        out.iter_mut().zip(values).for_each(|(out, lanes)| out.as_chunks_mut().0[eight] = lanes);
    }
    for row in scores.len() - rest.len()..scores.len() {
        out.iter_mut()
            .zip(evaluate(entries[row].0, scores[row]))
            .for_each(|(out, result)| out[row] = result);
    }
}

/// Hands `write_eight` or `write_one` every row of three columns of one length, exactly once.
#[inline(always)]
pub(super) fn for_each_row<T>(
    [a, b, c]: [&mut [T]; 3],
    write_eight: impl Fn(usize, [&mut [T; 8]; 3]),
    write_one: impl Fn(usize, [&mut T; 3]),
) {
    let rows = a.len();
    assert!(rows <= BLOCK && b.len() == rows && c.len() == rows);
    let [a_eights, b_eights, c_eights] = [&mut *a, b, c].map(|column| column.as_chunks_mut().0);
    for (at, ((a, b), c)) in a_eights.iter_mut().zip(b_eights).zip(c_eights).enumerate() {
        write_eight(at, [a, b, c]);
    }
    for row in rows / 8 * 8..rows {
        write_one(row, [&mut a[row], &mut b[row], &mut c[row]]);
    }
}

/// Plain slices take the values that are read again soon.
impl Sink for [&mut [f64]; 3] {
    type Filled = ();

    #[inline(always)]
    fn fill(
        self,
        _: impl Simd,
        eight: impl Fn(usize) -> [[f64; 8]; 3],
        one: impl Fn(usize) -> [f64; 3],
    ) {
        for_each_row(
            self,
            #[inline(always)]
            |at, [a, b, c]| [*a, *b, *c] = eight(at),
            #[inline(always)]
            |row, [a, b, c]| [*a, *b, *c] = one(row),
        );
    }
}

/// A sink whose bounds are [`stretched`] to reach their values.
pub struct Stretched<S>(pub S);

impl<S: Sink> Sink for Stretched<S> {
    type Filled = S::Filled;

    #[inline(always)]
    fn fill(
        self,
        simd: impl Simd,
        eight: impl Fn(usize) -> [[f64; 8]; 3],
        one: impl Fn(usize) -> [f64; 3],
    ) -> S::Filled {
        self.0.fill(
            simd,
            #[inline(always)]
            |at| {
                let [mut lower, mut upper, value] = eight(at);
                for at in 0..8 {
                    [lower[at], upper[at], _] = stretched([lower[at], upper[at], value[at]]);
                }
                [lower, upper, value]
            },
            #[inline(always)]
            |row| stretched(one(row)),
        )
    }
}

#[inline(always)]
pub(super) fn lane<const N: usize>(vectors: &[[f64; 8]; N], at: usize) -> [f64; N] {
    let mut values = [0.0; N];
    for (value, vector) in values.iter_mut().zip(vectors) {
        *value = vector[at];
    }
    values
}

#[inline(always)]
pub(super) fn set_lane<const N: usize>(vectors: &mut [[f64; 8]; N], at: usize, values: [f64; N]) {
    for (vector, value) in vectors.iter_mut().zip(values) {
        vector[at] = value;
    }
}
