//! The rows that a guide for several classes is fitted on.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::calibration::lookup::BLOCK;
use crate::calibration::mass::{from_fixed, to_fixed};
use crate::calibration::rows::{Case, ClassRows};
use crate::calibration::sort::in_parts;
use crate::calibration::weights::Sums;

/// More scores than this would change the guide too little to be worth their time.
const MAX_SCORES: usize = 1 << 18;
/// However many classes there are, this many rows are kept.
const LEAST_ROWS: usize = 2000;

/// Distinct rows in an order of their own, so that no sum depends on the order they came in.
pub struct ClassSample {
    /// A column for each class.
    pub scores: Vec<Vec<f64>>,
    pub labels: Vec<u32>,
    /// Each row's weight, in effective rows.
    pub weights: Vec<f64>,
    /// Each class's shift from the log probabilities of the weighted population to those of
    /// effective rows.
    pub shifts: Vec<f64>,
    /// The effective rows of each class, before any were left out.
    pub members: Vec<f64>,
    pub is_thinned: bool,
}

impl ClassSample {
    pub fn draw(rows: ClassRows) -> Self {
        let (classes, all) = (rows.scores.len(), 0..rows.labels.len());
        let label = |row: usize| rows.labels[row] as usize;
        let mut heaviest = vec![0f64; classes];
        all.clone().for_each(|row| {
            heaviest[label(row)] = heaviest[label(row)].max(rows.weights.weight(row))
        });
        let relative = |row: usize| rows.weights.weight(row) / heaviest[label(row)];
        let mut sums = vec![Sums::default(); classes];
        all.clone()
            .for_each(|row| sums[label(row)].add_row(relative(row), rows.weights.count(row)));
        let top = heaviest.iter().copied().fold(0.0, f64::max);
        let shift = |(&weight, sums): (&f64, &Sums)| {
            if weight > 0.0 { -libm::log(weight / top * sums.unit()).max(-230.0) } else { 0.0 }
        };
        let shifts = heaviest.iter().zip(&sums).map(shift).collect();

        let mix = |hash: u64, score: f64| xxh3_64_with_seed(&(score + 0.0).to_le_bytes(), hash);
        let hash = |row: usize| rows.row(row).fold(label(row) as u64, mix);
        let hashes: Vec<u64> = all.into_par_iter().with_min_len(BLOCK).map(hash).collect();
        let units: Vec<f64> = sums.iter().map(Sums::unit).collect();
        let pool = |equal: &[Case<(u64, usize, f64, f64)>]| {
            let (_, row, _, unit) = equal[0].value;
            (row, from_fixed(equal.iter().map(|case| to_fixed(case.value.2)).sum()) / unit)
        };
        let of_part = |part: &mut [Case<(u64, usize, f64, f64)>]| {
            // The floats have only the leading bits of the hashes.
            part.sort_by_key(|case| case.value.0);
            Vec::from_iter(part.chunk_by(|a, b| a.value.0 == b.value.0).map(pool))
        };
        let leading: Vec<f64> = hashes.iter().map(|&hash| hash as f64).collect();
        let hashed_row = |row: usize| {
            (hashes[row], row, relative(row) * rows.weights.count(row), units[label(row)])
        };
        let mut distinct = in_parts(&leading, hashed_row, of_part).concat();
        let most = (MAX_SCORES / classes).max(LEAST_ROWS);
        let is_thinned = distinct.len() > most;
        if is_thinned {
            // In this order, even steps give each class its exact share.
            distinct.sort_by_key(|&(row, _)| label(row));
            thin(&mut distinct, most);
        }
        let take = |column: &&[f64]| distinct.iter().map(|&(row, _)| column[row]).collect();
        Self {
            scores: rows.scores.iter().map(take).collect(),
            labels: distinct.iter().map(|&(row, _)| rows.labels[row]).collect(),
            weights: distinct.iter().map(|&(_, weight)| weight).collect(),
            shifts,
            members: sums.iter().map(|sums| sums.weight() / sums.unit()).collect(),
            is_thinned,
        }
    }

    pub fn columns(&self) -> Vec<&[f64]> {
        self.scores.iter().map(Vec::as_slice).collect()
    }
}

/// Draws about `most` rows in proportion to their weights, at even steps.
fn thin(rows: &mut Vec<(usize, f64)>, most: usize) {
    let step = rows.iter().map(|row| row.1).sum::<f64>() / most as f64;
    let mut passed = 0.5;
    rows.retain_mut(|(_, weight)| {
        passed += *weight / step;
        *weight = passed.floor() * step.min(1.0);
        passed = passed.fract();
        *weight > 0.0
    });
}
