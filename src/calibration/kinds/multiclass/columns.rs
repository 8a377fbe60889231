//! Arithmetic on whole columns.

#[inline(always)]
pub fn zip_with(column: &mut [f64], other: &[f64], f: impl Fn(f64, f64) -> f64) {
    column.iter_mut().zip(other).for_each(|(value, &other)| *value = f(*value, other));
}

pub fn normalise(columns: &mut [&mut [f64]]) {
    let mut totals = vec![0.0; columns[0].len()];
    columns.iter().for_each(|column| zip_with(&mut totals, column, |total, q| total + q));
    columns.iter_mut().for_each(|column| zip_with(column, &totals, |q, total| q / total));
}
