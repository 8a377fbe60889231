//! From the entries that were found to columns of bounds and values.

use std::mem::MaybeUninit;

use super::estimate::Entry;
use crate::calibration::lookup::{BLOCK, Simd};

pub trait Sink: Copy {
    type Item;

    fn one(self, out: [&mut Self::Item; 3], found: [f64; 3]);
    fn four(self, simd: impl Simd, out: [&mut [Self::Item; 4]; 3], found: [[f64; 4]; 3]);

    #[inline(always)]
    fn read<'a, F>(
        self,
        simd: impl Simd,
        found: &[F; BLOCK],
        entry: impl Fn(&F) -> &'a Entry,
        scores: &[f64],
        [lower, upper, value]: [&mut [Self::Item]; 3],
    ) {
        let rows = scores.len();
        let (lower, upper, value) = (&mut lower[..rows], &mut upper[..rows], &mut value[..rows]);
        let outputs = (lower.as_chunks_mut::<4>().0.iter_mut())
            .zip(upper.as_chunks_mut::<4>().0)
            .zip(value.as_chunks_mut::<4>().0);
        let inputs = found.as_chunks::<4>().0.iter().zip(scores.as_chunks::<4>().0);
        for (([a, b, c, d], &scores), ((lower, upper), value)) in inputs.zip(outputs) {
            let found = read_four(simd, [entry(a), entry(b), entry(c), entry(d)], scores);
            self.four(simd, [lower, upper, value], found);
        }
        for row in rows / 4 * 4..rows {
            self.one(
                [&mut lower[row], &mut upper[row], &mut value[row]],
                entry(&found[row]).at(scores[row]),
            );
        }
    }
}

/// The lower bounds, upper bounds and values of four rows, as vectors.
#[inline(always)]
pub fn read_four(simd: impl Simd, [a, b, c, d]: [&Entry; 4], scores: [f64; 4]) -> [[f64; 4]; 3] {
    let [lowers, uppers, intercepts, slopes] = simd.transpose([&a.0, &b.0, &c.0, &d.0]);
    let mut values = [0.0; 4];
    for at in 0..4 {
        values[at] = Entry([lowers[at], uppers[at], intercepts[at], slopes[at]]).at(scores[at])[2];
    }
    [lowers, uppers, values]
}

/// Writes final results. See [`Simd::stream`].
#[derive(Clone, Copy)]
pub struct Stream;

impl Sink for Stream {
    type Item = MaybeUninit<f64>;

    #[inline(always)]
    fn one(self, out: [&mut Self::Item; 3], found: [f64; 3]) {
        out.into_iter().zip(found).for_each(|(out, value)| _ = out.write(value));
    }

    #[inline(always)]
    fn four(self, simd: impl Simd, [a, b, c]: [&mut [Self::Item; 4]; 3], found: [[f64; 4]; 3]) {
        simd.stream(a, found[0]);
        simd.stream(b, found[1]);
        simd.stream(c, found[2]);
    }
}

/// Writes values that are read again soon.
#[derive(Clone, Copy)]
pub struct Store;

impl Sink for Store {
    type Item = f64;

    #[inline(always)]
    fn one(self, [a, b, c]: [&mut f64; 3], found: [f64; 3]) {
        [*a, *b, *c] = found;
    }

    #[inline(always)]
    fn four(self, _: impl Simd, [a, b, c]: [&mut [f64; 4]; 3], found: [[f64; 4]; 3]) {
        [*a, *b, *c] = found;
    }
}
