//! Arithmetic on `N` rows at once. Each class has an array with its value in each row.

use crate::calibration::float::{exp, max};

/// Fills `lanes` with the rows of some `columns` from `start`. Past their end, the last row repeats.
#[inline(always)]
pub fn load<const N: usize>(lanes: &mut [[f64; N]], columns: &[&[f64]], start: usize) {
    for (lane, column) in lanes.iter_mut().zip(columns) {
        *lane = match column[start..].first_chunk() {
            Some(&whole) => whole,
            None => std::array::from_fn(|row| column[(start + row).min(column.len() - 1)]),
        };
    }
}

/// For each row, `f` folded over its classes.
#[inline(always)]
pub fn fold<const N: usize>(
    rows: &[[f64; N]],
    start: f64,
    f: impl Fn(f64, f64) -> f64,
) -> [f64; N] {
    let mut found = [start; N];
    for class in rows {
        for row in 0..N {
            found[row] = f(found[row], class[row]);
        }
    }
    found
}

/// Replaces each value by `f` of it and of its row's number.
#[inline(always)]
pub fn update<const N: usize>(
    rows: &mut [[f64; N]],
    by_row: [f64; N],
    f: impl Fn(f64, f64) -> f64,
) {
    for class in rows {
        for row in 0..N {
            class[row] = f(class[row], by_row[row]);
        }
    }
}

/// No share is 0. Gives the logarithm that it subtracted, and the sum that it then divided by.
#[inline(always)]
pub fn softmax<const N: usize>(logs: &mut [[f64; N]]) -> ([f64; N], [f64; N]) {
    let tops = fold(logs, f64::NEG_INFINITY, |top, own| max(own, top));
    update(
        logs,
        tops,
        #[inline(always)]
        |log, top| exp(max(log - top, -300.0)),
    );
    let sums = fold(logs, 0.0, |sum, own| sum + own);
    update(logs, sums, |share, sum| share / sum);
    (tops, sums)
}
