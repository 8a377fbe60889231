//! Bins of predictions, and sums over the rows of each.

use crate::calibration::float::along;
use crate::calibration::lookup::rank_among;
use crate::calibration::rows::Case;
use crate::calibration::sort::in_parts;
use crate::calibration::sums::{Clusters, Outcome, Predictions, Row, add, in_chunks};
use crate::calibration::width::Width;

#[derive(Debug, Clone, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Binning {
    /// So many bins: of equal width for probabilities, and of equal weight for a regression.
    Default(usize),
    /// So many bins of equal width.
    Uniform(usize),
    /// At most so many bins of about equal weight. Ties stay together.
    Quantile(usize),
    /// Where bins start, in order. The outer bins have no limit.
    Edges(Vec<f64>),
}

/// Where bins start. They are closed on the left.
pub struct Edges(pub Vec<f64>);

impl Edges {
    /// Edges are rounded to the `width` of the predictions, since Float32 0.7 lies below 0.7.
    pub fn new<Y: Outcome>(
        rows: &Predictions<Y>,
        binning: &Binning,
        [low, high]: [f64; 2],
        width: Width,
    ) -> Self {
        Self(match *binning {
            Binning::Default(bins) | Binning::Uniform(bins) => (1..bins)
                .map(|bin| width.round(along(low, high, bin as f64 / bins as f64)))
                .collect(),
            Binning::Edges(ref edges) => edges.iter().map(|&edge| width.round(edge)).collect(),
            Binning::Quantile(1) => Vec::new(),
            Binning::Quantile(bins) => quantiles(rows, bins),
        })
    }

    /// Cuts at most so many bins of about equal weight. The bin below the first edge is empty.
    pub fn of_equal_weight<Y: Outcome>(rows: &Predictions<Y>, bins: usize) -> Self {
        Self(quantiles(rows, bins))
    }

    #[inline]
    pub fn bin_of(&self, prediction: f64) -> usize {
        rank_among(&self.0, prediction)
    }

    /// Gives each bin's number of clusters, and the sums of the squares and cubes of their
    /// totals of `term`.
    pub fn cluster_moments<Y: Outcome>(
        &self,
        rows: &Predictions<Y>,
        clusters: &Clusters,
        term: impl Fn(usize, Row) -> f64,
    ) -> Vec<[f64; 3]> {
        let powers = |total: f64| [1.0, total * total, total * total * total];
        let mut members = vec![Vec::new(); self.0.len() + 1];
        for (row, &cluster) in clusters.of_row.iter().enumerate() {
            let bin = self.bin_of(rows.values[row]);
            members[bin]
                .push((cluster as usize, rows.weights.count(row) * term(bin, rows.row(row))));
        }
        let mut totals = vec![None; clusters.count];
        let moments = |members: Vec<(usize, f64)>| {
            members.iter().for_each(|&(cluster, term)| *totals[cluster].get_or_insert(0.0) += term);
            let each = members.iter().filter_map(|&(cluster, _)| totals[cluster].take());
            each.map(powers).fold([0.0; 3], add)
        };
        members.into_iter().map(moments).collect()
    }

    /// Gives each bin's sum of the squared residuals of its rows, and that of its clusters. The
    /// second over the first is the design effect (Kish, 1965).
    pub fn squared_residuals<Y: Outcome>(
        &self,
        rows: &Predictions<Y>,
        clusters: &Clusters,
    ) -> Vec<[f64; 2]> {
        let scale = rows.value_scale();
        let residual = |_, row: Row| row.scaled(scale).residual(1.0);
        let of_rows = self.sums(rows, |bin, row| [residual(bin, row).powi(2)]);
        let both = of_rows.into_iter().zip(self.cluster_moments(rows, clusters, residual));
        both.map(|([rows], [_, clusters, _])| [rows, clusters]).collect()
    }

    /// Sums the terms of each bin's rows, each times its count.
    pub fn sums<Y: Outcome, const N: usize>(
        &self,
        rows: &Predictions<Y>,
        terms: impl Fn(usize, Row) -> [f64; N] + Sync,
    ) -> Vec<[f64; N]> {
        let part = |part: std::ops::Range<usize>| {
            let mut sums = vec![[0.0; N]; self.0.len() + 1];
            for row in part {
                let bin = self.bin_of(rows.values[row]);
                sums[bin] = add(sums[bin], rows.counted(row, terms(bin, rows.row(row))));
            }
            sums
        };
        let join = |a: Vec<_>, b| a.into_iter().zip(b).map(|(a, b)| add(a, b)).collect();
        in_chunks(rows.values.len(), part, join)
    }
}

/// How many times the variance of independent rows their clusters have. It is at least 1.
pub fn design_effect([rows, clusters]: [f64; 2]) -> f64 {
    if rows > 0.0 { (clusters / rows).max(1.0) } else { 1.0 }
}

fn quantiles<Y: Outcome>(rows: &Predictions<Y>, bins: usize) -> Vec<f64> {
    let pool = |ties: &[Case]| (ties[0].score(), ties.iter().map(|case| case.value).sum());
    let of_part = |part: &mut [Case]| part.chunk_by(Case::ties).map(pool).collect();
    let parts: Vec<Vec<(f64, f64)>> = in_parts(rows.values, |row| rows.weights.total(row), of_part);
    let total: f64 = parts.iter().flatten().map(|point| point.1).sum();
    let (mut edges, mut before, mut last) = (Vec::new(), 0.0, None);
    for &(score, weight) in parts.iter().flatten() {
        before += weight;
        let bin = (((before - weight / 2.0) / total * bins as f64) as usize).min(bins - 1);
        edges.extend((last.replace(bin) != Some(bin)).then_some(score));
    }
    edges
}
