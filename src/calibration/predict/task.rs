//! Applies predictors to rows, one block at a time, so that scratch memory stays constant.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::calibration::kinds::calibrator::Kind;
use crate::calibration::kinds::multiclass::{pair_score, pairs};
use crate::calibration::lookup::{BLOCK, Backend};
use crate::calibration::predict::merge::{Mean, Merge};
use crate::calibration::predict::models::{Models, Place};

pub type Unwritten<'a> = &'a mut [MaybeUninit<f64>];

/// What all the models of one call have in common.
#[derive(Debug, Clone, Copy)]
pub struct Task {
    pub kind: Kind,
    pub merge: Merge,
    pub folds: usize,
    /// Score columns in each fold: one, or one for each class.
    pub columns: usize,
    pub backend: Backend,
}

impl Task {
    pub fn outputs(&self) -> usize {
        match self.kind {
            Kind::Binary | Kind::Regression => 3,
            Kind::OneVsOne | Kind::OneVsRest => self.columns,
            Kind::Isotonic | Kind::Platt => 1,
        }
    }

    /// The binary results behind each row.
    pub fn lookups(&self) -> usize {
        self.folds * self.kind.tables(self.columns)
    }

    /// Writes all of `out`: the bounds and their merged value, or a probability for each class.
    /// `scores` has the columns of the first fold, then those of the next.
    pub fn predict(&self, models: Models, scores: &[&[f64]], out: &mut [Unwritten]) {
        if let (Kind::Binary | Kind::Regression, [scores], [lower, upper, value]) =
            (self.kind, scores, &mut *out)
        {
            return self.single(models, scores, [lower, upper, value]);
        }
        self.for_each_block(models, scores, out, 1, |block, out| match self.kind {
            Kind::Binary => block.cross_binary(out),
            Kind::Regression => block.cross_regression(out),
            Kind::OneVsOne => block.one_vs_one(out),
            Kind::OneVsRest => block.one_vs_rest(out),
            Kind::Isotonic | Kind::Platt => block.baseline(out),
        });
    }

    /// Writes all of `out`: the bounds and merged value of each lookup, by row, fold and table.
    pub fn details(&self, models: Models, scores: &[&[f64]], out: &mut [Unwritten]) {
        let sources: Vec<Source> = match self.kind {
            Kind::OneVsOne => pairs(self.columns).map(|(i, j)| Source::Pair(i, j)).collect(),
            _ => (0..self.columns).map(Source::Column).collect(),
        };
        let lookups = self.lookups();
        self.for_each_block(models, scores, out, lookups, |block, out| {
            for lookup in 0..lookups {
                let (fold, table) = (lookup / sources.len(), lookup % sources.len());
                let [lower, upper, value] = block.look_up(fold, table, sources[table], None);
                for (row, ((&lower, &upper), &value)) in
                    lower.iter().zip(upper).zip(value).enumerate()
                {
                    let is_factor = self.multiplies_odds() && !value.is_nan();
                    let value =
                        if is_factor { Merge::Log.point(lower, upper, (0.0, 1.0)) } else { value };
                    let at = row * lookups + lookup;
                    (out[0][at], out[1][at], out[2][at]) = (lower, upper, value);
                }
            }
        });
    }

    /// The commonest case, where a table's entries go straight to the output.
    fn single(&self, models: Models, scores: &[f64], mut out: [Unwritten; 3]) {
        assert!(out.iter().all(|column| column.len() == scores.len()));
        for start in (0..scores.len()).step_by(BLOCK) {
            let rows = start..scores.len().min(start + BLOCK);
            let (scores, out) =
                (&scores[rows.clone()], out.each_mut().map(|column| &mut column[rows.clone()]));
            let [lower, upper, value] = out.each_ref().map(|column| column.as_ptr().cast());
            let (at, streams) =
                (Place { fold: 0, table: 0 }, [scores.as_ptr(), lower, upper, value]);
            models.slice(rows).look_up(self.backend, at, scores, &streams, out);
        }
    }

    fn multiplies_odds(&self) -> bool {
        self.merge == Merge::Log && self.folds > 1
    }

    /// Hands `write` each block with its part of `out`, zeroed. That is cheap a block at a time,
    /// while the memory is in cache.
    fn for_each_block(
        &self,
        models: Models,
        scores: &[&[f64]],
        out: &mut [Unwritten],
        stride: usize,
        write: impl Fn(&mut Block, &mut [&mut [f64]]),
    ) {
        let len = scores[0].len();
        assert!(out.iter().all(|column| column.len() == len * stride));
        let zeros = vec![0.0; len.min(BLOCK) * stride];
        let mut columns: Vec<_> =
            out.iter_mut().map(|column| column.chunks_mut(BLOCK * stride)).collect();
        let mut scratch = vec![0.0; 4 * len.min(BLOCK)];
        let mut parts = Vec::with_capacity(columns.len());
        for start in (0..len).step_by(BLOCK) {
            let rows = start..len.min(start + BLOCK);
            let next = columns.iter_mut().filter_map(Iterator::next);
            parts.clear();
            parts.extend(next.map(|part| part.write_copy_of_slice(&zeros[..rows.len() * stride])));
            let (models, scratch) = (models.slice(rows.clone()), &mut scratch);
            write(&mut Block { task: self, models, scores, rows, scratch }, &mut parts);
        }
    }
}

/// The score columns that a table reads.
#[derive(Clone, Copy)]
enum Source {
    Column(usize),
    Pair(usize, usize),
}

struct Block<'a> {
    task: &'a Task,
    models: Models<'a>,
    scores: &'a [&'a [f64]],
    rows: Range<usize>,
    /// Room for four columns.
    scratch: &'a mut [f64],
}

impl<'a> Block<'a> {
    fn column(&self, fold: usize, column: usize) -> &'a [f64] {
        &self.scores[fold * self.task.columns + column][self.rows.clone()]
    }

    /// Each row's bounds and value in one table. `output` is fetched ahead along with the scores.
    fn look_up(
        &mut self,
        fold: usize,
        table: usize,
        source: Source,
        output: Option<*const f64>,
    ) -> [&[f64]; 3] {
        let (Source::Column(last) | Source::Pair(_, last)) = source;
        let mut scores = self.column(fold, last);
        let streams = [scores.as_ptr(), output.unwrap_or(scores.as_ptr())];
        let first = match source {
            Source::Pair(first, _) => Some(self.column(fold, first)),
            Source::Column(_) => None,
        };
        let mut columns = self.scratch.chunks_mut(self.rows.len());
        let [ratios, lower, upper, value] =
            std::array::from_fn(|_| columns.next().unwrap_or_default());
        if let Some(first) = first {
            let both = first.iter().zip(scores);
            self.task.backend.run(|| {
                ratios.iter_mut().zip(both).for_each(|(ratio, (&i, &j))| *ratio = pair_score(i, j))
            });
            scores = ratios;
        }
        let at = Place { fold, table };
        self.models.look_up(self.task.backend, at, scores, &streams, [lower, upper, value]);
        [lower, upper, value]
    }

    /// Writes one table's probability over all folds, and shows `visit` each fold's bounds.
    /// One of `outputs` is fetched ahead with each fold.
    fn merge_folds(
        &mut self,
        table: usize,
        source: Source,
        outputs: &[*const f64],
        out: &mut [f64],
        mut visit: impl FnMut(&[f64], &[f64]),
    ) {
        let (Task { folds, backend, .. }, multiplies) = (*self.task, self.task.multiplies_odds());
        for fold in 0..folds {
            let [lower, upper, value] =
                self.look_up(fold, table, source, outputs.get(fold).copied());
            backend.run(
                #[inline(always)]
                || {
                    match fold {
                        0 => out.copy_from_slice(value),
                        _ if multiplies => combine(out, value, |a, b| a * b),
                        _ => combine(out, value, |a, b| a + b),
                    }
                    visit(lower, upper);
                },
            );
        }
        if multiplies {
            backend.run(|| out.iter_mut().for_each(|odds| *odds = 1.0 / (1.0 + *odds)));
        } else if folds > 1 {
            out.iter_mut().for_each(|sum| *sum /= folds as f64);
        }
    }

    fn cross_binary(&mut self, out: &mut [&mut [f64]]) {
        // Unlike `f64::min` and `f64::max`, these are one instruction each.
        let min = |a: f64, b: f64| if a < b { a } else { b };
        let max = |a: f64, b: f64| if a > b { a } else { b };
        let [lower, upper, value] = out else { unreachable!("bounds have three columns") };
        let outputs = [&**lower, upper, value].map(<[f64]>::as_ptr);
        lower.fill(1.0);
        self.merge_folds(0, Source::Column(0), &outputs, value, |low, high| {
            combine(lower, low, min);
            combine(upper, high, max);
        });
        for bound in [&mut *lower, upper] {
            combine(bound, value, |bound, value| if value.is_nan() { value } else { bound });
        }
        combine(value, lower, max);
        combine(value, upper, min);
    }

    fn cross_regression(&mut self, out: &mut [&mut [f64]]) {
        let mut means = vec![vec![Mean::of(self.task.folds); self.rows.len()]; 3];
        for fold in 0..self.task.folds {
            for (means, values) in
                means.iter_mut().zip(self.look_up(fold, 0, Source::Column(0), None))
            {
                means.iter_mut().zip(values).for_each(|(mean, &value)| mean.add(value));
            }
        }
        for (column, means) in out.iter_mut().zip(means) {
            column.iter_mut().zip(means).for_each(|(out, mean)| *out = mean.value());
        }
    }

    fn one_vs_rest(&mut self, out: &mut [&mut [f64]]) {
        for (class, column) in out.iter_mut().enumerate() {
            self.merge_folds(class, Source::Column(class), &[column.as_ptr()], column, |_, _| {});
        }
        normalise(out);
    }

    /// Couples the pairs: `1 / q_i = 1 + the sum over j of r_ji / r_ij`, which is the published
    /// `sum of 1 / r_ij - (K - 2)` without its cancellation.
    fn one_vs_one(&mut self, out: &mut [&mut [f64]]) {
        let mut odds = vec![0.0; self.rows.len()];
        for (table, (i, j)) in pairs(self.task.columns).enumerate() {
            self.merge_folds(table, Source::Pair(i, j), &[], &mut odds, |_, _| {});
            self.task.backend.run(
                #[inline(always)]
                || {
                    // Huge weights can round a probability to 0 or 1.
                    odds.iter_mut().for_each(|r| *r = (*r / (1.0 - *r)).clamp(1e-100, 1e100));
                    combine(out[i], &odds, |sum, odds| sum + odds);
                    combine(out[j], &odds, |sum, odds| sum + odds.recip());
                },
            );
        }
        for column in out.iter_mut() {
            column.iter_mut().for_each(|sum| *sum = 1.0 / (1.0 + *sum));
        }
        normalise(out);
    }

    fn baseline(&self, out: &mut [&mut [f64]]) {
        for (row, out) in out[0].iter_mut().enumerate() {
            let folds = self.models.at(row).iter().enumerate();
            let sum: f64 =
                folds.map(|(fold, curve)| curve.curve_at(self.column(fold, 0)[row])).sum();
            *out = sum / self.task.folds as f64;
        }
    }
}

#[inline(always)]
fn combine(column: &mut [f64], other: &[f64], f: impl Fn(f64, f64) -> f64) {
    column.iter_mut().zip(other).for_each(|(value, &other)| *value = f(*value, other));
}

fn normalise(columns: &mut [&mut [f64]]) {
    let mut totals = vec![0.0; columns[0].len()];
    columns.iter().for_each(|column| combine(&mut totals, column, |total, q| total + q));
    columns.iter_mut().for_each(|column| combine(column, &totals, |q, total| q / total));
}
