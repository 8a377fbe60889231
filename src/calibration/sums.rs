//! Predictions with their outcomes, and sums over their rows or clusters.

use std::array;
use std::iter::repeat_n;
use std::ops::Range;

use rayon::prelude::*;

use crate::calibration::lookup::{Backend, prefetch};
use crate::calibration::mass::FixedPoint;
use crate::calibration::rows::{MIN_PARALLEL_ROWS, Rows};
use crate::calibration::weights::Weights;

const LANES: usize = 8;
const BLOCK: usize = 8 * LANES;

/// A binary label or an amount.
pub trait Outcome: Copy + Sync + Into<f64> {}

impl Outcome for bool {}
impl Outcome for f64 {}

/// What a row adds to some sums. A closure that holds copies, not references, is vectorised.
pub trait Terms<const N: usize>: Fn(Row) -> [f64; N] + Copy + Sync {}

impl<const N: usize, F: Fn(Row) -> [f64; N] + Copy + Sync> Terms<N> for F {}

/// The cluster of each row, numbered from 0 without gaps.
pub struct Clusters {
    pub of_row: Vec<u32>,
    pub count: usize,
}

/// Predictions beside their outcomes. There is at least one row, and all values are finite.
#[derive(Clone, Copy)]
pub struct Predictions<'a, Y> {
    pub values: &'a [f64],
    pub outcomes: &'a [Y],
    pub weights: Weights<'a>,
    pub clusters: Option<&'a Clusters>,
    /// Brings the weights just below 1, so that their cubes stay finite.
    pub weight_scale: FixedPoint,
}

/// One row, with its weight scaled.
#[derive(Clone, Copy)]
pub struct Row {
    pub prediction: f64,
    pub outcome: f64,
    pub weight: f64,
}

impl Row {
    #[inline(always)]
    pub fn scaled(self, scale: FixedPoint) -> Self {
        Self {
            prediction: scale.apply(self.prediction),
            outcome: scale.apply(self.outcome),
            ..self
        }
    }

    /// The weighted residual against `ratio` times the prediction.
    #[inline(always)]
    pub fn residual(self, ratio: f64) -> f64 {
        self.weight * (self.outcome - ratio * self.prediction)
    }
}

impl<'a> From<Rows<'a>> for Predictions<'a, bool> {
    fn from(rows: Rows<'a>) -> Self {
        Self::new(rows.scores, rows.events, rows.weights, None)
    }
}

impl<'a> From<Predictions<'a, bool>> for Rows<'a> {
    fn from(rows: Predictions<'a, bool>) -> Self {
        Self { scores: rows.values, events: rows.outcomes, weights: rows.weights }
    }
}

impl<'a, Y: Outcome> Predictions<'a, Y> {
    pub fn new(
        values: &'a [f64],
        outcomes: &'a [Y],
        weights: Weights<'a>,
        clusters: Option<&'a Clusters>,
    ) -> Self {
        let mut rows = Self { values, outcomes, weights, clusters, weight_scale: FixedPoint::ONE };
        if weights.weights.is_some() {
            rows.weight_scale = FixedPoint::fitting(rows.maxima(|row| [row.weight])[0], 0);
        }
        rows
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Row {
        let weight = self.weights.weights.map_or(1.0, |all| scaled(all[row], self.weight_scale));
        Row { prediction: self.values[row], outcome: self.outcomes[row].into(), weight }
    }

    /// Brings all predictions and outcomes within (-1, 1).
    pub fn value_scale(&self) -> FixedPoint {
        let [predictions, outcomes] = self.maxima(|row| [row.prediction.abs(), row.outcome.abs()]);
        FixedPoint::fitting(predictions.max(outcomes), 0)
    }

    pub fn maxima<const N: usize>(&self, terms: impl Terms<N>) -> [f64; N] {
        self.reduce(f64::NEG_INFINITY, false, terms, |a, b| if b > a { b } else { a })
    }

    #[inline(always)]
    pub fn counted<const N: usize>(&self, row: usize, terms: [f64; N]) -> [f64; N] {
        self.weights.counts.map_or(terms, |counts| terms.map(|term| counts[row] * term))
    }

    /// Adds up the terms of the rows, each times its count.
    pub fn sums<const N: usize>(&self, terms: impl Terms<N>) -> [f64; N] {
        self.reduce(0.0, true, terms, |a, b| a + b)
    }

    /// Folds each term over the rows with `join`, in lanes so that the compiler uses vectors.
    fn reduce<const N: usize>(
        &self,
        start: f64,
        is_counted: bool,
        terms: impl Terms<N>,
        join: impl Fn(f64, f64) -> f64 + Sync,
    ) -> [f64; N] {
        let part = |rows| {
            let mut lanes = [[start; LANES]; N];
            self.in_blocks(
                rows,
                is_counted,
                terms,
                #[inline(always)]
                |rows, block| {
                    for (lanes, terms) in lanes.iter_mut().zip(block) {
                        terms[rows.len()..].fill(start);
                        for eight in terms.as_chunks::<LANES>().0 {
                            (0..LANES)
                                .for_each(|lane| lanes[lane] = join(lanes[lane], eight[lane]));
                        }
                    }
                },
            );
            lanes.map(|lanes| lanes.into_iter().fold(start, &join))
        };
        in_chunks(self.values.len(), part, |a, b| array::from_fn(|at| join(a[at], b[at])))
    }

    /// Hands `visit` each term of each block of rows.
    fn in_blocks<const N: usize>(
        &self,
        rows: Range<usize>,
        is_counted: bool,
        terms: impl Terms<N>,
        mut visit: impl FnMut(Range<usize>, &mut [[f64; BLOCK]; N]),
    ) {
        Backend::fastest().run(
            #[inline(always)]
            || {
                let (terms, scale) = (terms, self.weight_scale);
                let (mut block, mut weights) = ([[0.0; BLOCK]; N], [1.0; BLOCK]);
                for start in rows.clone().step_by(BLOCK) {
                    let rows = start..rows.end.min(start + BLOCK);
                    let given = self.weights.slice(rows.clone());
                    for (weight, &given) in
                        weights.iter_mut().zip(given.weights.unwrap_or_default())
                    {
                        *weight = scaled(given, scale);
                    }
                    let (values, outcomes) =
                        (&self.values[rows.clone()], &self.outcomes[rows.clone()]);
                    for i in 0..BLOCK.min(values.len()).min(outcomes.len()) {
                        let (prediction, outcome) = (values[i], outcomes[i].into());
                        let of_row = terms(Row { prediction, outcome, weight: weights[i] });
                        for term in 0..N {
                            block[term][i] = of_row[term];
                        }
                    }
                    if let Some(counts) = given.counts.filter(|_| is_counted) {
                        for terms in &mut block {
                            terms.iter_mut().zip(counts).for_each(|(term, count)| *term *= count);
                        }
                    }
                    visit(rows, &mut block);
                }
            },
        )
    }

    /// Adds up the terms within each cluster, and then `f` of those sums over the clusters. Without
    /// clusters, each row is one.
    pub fn cluster_sums<const N: usize, const M: usize>(
        &self,
        terms: impl Terms<N>,
        f: impl Fn([f64; N]) -> [f64; M] + Copy + Sync,
    ) -> [f64; M] {
        let Some(clusters) = self.clusters else {
            return self.sums(
                #[inline(always)]
                move |row| f(terms(row)),
            );
        };
        let part = |rows: Range<usize>| {
            // Memory from `vec![0.0; n]` would fault twice, when it is read and when it is written.
            let mut sums = Vec::from_iter(repeat_n([0.0; N], clusters.count));
            self.in_blocks(
                rows,
                true,
                terms,
                #[inline(always)]
                |rows, block| {
                    for (i, row) in rows.enumerate() {
                        let later = clusters.of_row.get(row + BLOCK).copied().unwrap_or_default();
                        prefetch(sums.as_ptr().wrapping_add(later as usize));
                        let cluster = &mut sums[clusters.of_row[row] as usize];
                        (0..N).for_each(|term| cluster[term] += block[term][i]);
                    }
                },
            );
            sums
        };
        // Each part needs a table of all clusters, so there are only two.
        let (half, len) = (self.values.len() / 2, self.values.len());
        let (first, second) = rayon::join(|| part(0..half), || part(half..len));
        first.into_iter().zip(second).map(|(a, b)| f(add(a, b))).fold([0.0; M], add)
    }
}

#[inline(always)]
pub fn add<const N: usize>(a: [f64; N], b: [f64; N]) -> [f64; N] {
    array::from_fn(|at| a[at] + b[at])
}

/// Maps fixed chunks of rows and joins them in order, so the number of threads changes nothing.
pub fn in_chunks<T: Send>(
    len: usize,
    part: impl Fn(Range<usize>) -> T + Sync,
    join: impl Fn(T, T) -> T,
) -> T {
    if len <= MIN_PARALLEL_ROWS {
        return part(0..len);
    }
    let starts = (0..len).into_par_iter().step_by(MIN_PARALLEL_ROWS);
    let parts: Vec<T> =
        starts.map(|start| part(start..len.min(start + MIN_PARALLEL_ROWS))).collect();
    parts.into_iter().reduce(join).expect("there are rows")
}

#[inline(always)]
fn scaled(weight: f64, scale: FixedPoint) -> f64 {
    scale.apply(weight).max(f64::MIN_POSITIVE)
}
