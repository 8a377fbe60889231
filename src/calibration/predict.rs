//! Applies predictors to rows, one block at a time, so that scratch memory stays constant.

use std::ops::Range;
use std::sync::Arc;

use super::calibrator::Kind;
use super::lookup::{BLOCK, Backend};
use super::merge::{Mean, Merge, logistic};
use super::multiclass::{pair_score, pairs};
use super::predictor::{Entry, Predictor};

/// A predictor for each fold.
pub type Model = [Arc<Predictor>];

#[derive(Clone, Copy)]
pub enum Models<'a> {
    Shared(&'a Model),
    PerRow(&'a [&'a Model]),
}

impl<'a> Models<'a> {
    pub fn at(self, row: usize) -> &'a Model {
        match self {
            Self::Shared(model) => model,
            Self::PerRow(models) => models[row],
        }
    }

    fn slice(self, rows: Range<usize>) -> Self {
        match self {
            Self::Shared(_) => self,
            Self::PerRow(models) => Self::PerRow(&models[rows]),
        }
    }
}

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

    /// Fills `out` with the bounds and their merged value, or a probability for each class.
    /// `scores` has the columns of the first fold, then those of the next.
    pub fn predict(&self, models: Models, scores: &[&[f64]], out: &mut [&mut [f64]]) {
        for block in self.blocks(models, scores) {
            match self.kind {
                Kind::Binary | Kind::Regression if self.folds == 1 => block.single(out),
                Kind::Binary => block.cross_binary(out),
                Kind::Regression => block.cross_regression(out),
                Kind::OneVsOne => block.one_vs_one(out),
                Kind::OneVsRest => block.one_vs_rest(out),
                Kind::Isotonic | Kind::Platt => block.baseline(out),
            }
        }
    }

    /// Fills `out` with the bounds and merged value of each lookup, by row, then fold, then table.
    pub fn details(&self, models: Models, scores: &[&[f64]], out: &mut [&mut [f64]]) {
        let sources: Vec<Source> = match self.kind {
            Kind::OneVsOne => pairs(self.columns).map(|(i, j)| Source::Pair(i, j)).collect(),
            _ => (0..self.columns).map(Source::Column).collect(),
        };
        let lookups = self.lookups();
        for block in self.blocks(models, scores) {
            for lookup in 0..lookups {
                let (fold, table) = (lookup / sources.len(), lookup % sources.len());
                block.look_up(fold, table, sources[table], |row, entry| {
                    let at = (block.rows.start + row) * lookups + lookup;
                    let value =
                        if self.averages_logits() { logistic(entry.value) } else { entry.value };
                    (out[0][at], out[1][at], out[2][at]) = (entry.lower, entry.upper, value);
                });
            }
        }
    }

    fn averages_logits(&self) -> bool {
        self.merge == Merge::Log && self.folds > 1
    }

    fn blocks<'a>(
        &'a self,
        models: Models<'a>,
        scores: &'a [&[f64]],
    ) -> impl Iterator<Item = Block<'a>> {
        let len = scores[0].len();
        (0..len).step_by(BLOCK).map(move |start| {
            let rows = start..len.min(start + BLOCK);
            Block { task: self, models: models.slice(rows.clone()), scores, rows }
        })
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
}

impl Block<'_> {
    fn column(&self, fold: usize, column: usize) -> &[f64] {
        &self.scores[fold * self.task.columns + column][self.rows.clone()]
    }

    fn outputs<'o, const N: usize>(&self, out: &'o mut [&mut [f64]]) -> [&'o mut [f64]; N] {
        let mut columns = out.iter_mut();
        std::array::from_fn(|_| {
            &mut columns.next().expect("a column for each output")[self.rows.clone()]
        })
    }

    /// Hands `visit` each row of the block with its entry in one table.
    #[inline(always)]
    fn look_up(
        &self,
        fold: usize,
        table: usize,
        source: Source,
        mut visit: impl FnMut(usize, &Entry),
    ) {
        let mut ratios;
        let scores = match source {
            Source::Column(column) => self.column(fold, column),
            Source::Pair(i, j) => {
                ratios = [0.0; BLOCK];
                let both = self.column(fold, i).iter().zip(self.column(fold, j));
                ratios.iter_mut().zip(both).for_each(|(ratio, (&i, &j))| *ratio = pair_score(i, j));
                &ratios[..self.rows.len()]
            }
        };
        let ranks = &mut [0; BLOCK][..self.rows.len()];
        match self.models {
            Models::Shared(model) => {
                let table = &model[fold].tables()[table];
                self.task.backend.rank(|_| &table.index, scores, ranks);
                let entries = &*table.entries;
                ranks
                    .iter()
                    .enumerate()
                    .for_each(|(row, &rank)| visit(row, &entries[rank as usize]));
            }
            Models::PerRow(models) => {
                let tables: Vec<_> =
                    models.iter().map(|model| &model[fold].tables()[table]).collect();
                self.task.backend.rank(|row| &tables[row].index, scores, ranks);
                for (row, (&rank, table)) in ranks.iter().zip(&tables).enumerate() {
                    visit(row, &table.entries[rank as usize]);
                }
            }
        }
    }

    /// Writes one table's probability over all folds, and hands `visit` the entries behind it.
    #[inline(always)]
    fn merge_folds(
        &self,
        table: usize,
        source: Source,
        out: &mut [f64],
        mut visit: impl FnMut(usize, &Entry),
    ) {
        out.fill(0.0);
        for fold in 0..self.task.folds {
            self.look_up(fold, table, source, |row, entry| {
                out[row] += entry.value;
                visit(row, entry);
            });
        }
        let folds = self.task.folds as f64;
        if self.task.averages_logits() {
            out.iter_mut().for_each(|sum| *sum = logistic(*sum / folds));
        } else if self.task.folds > 1 {
            out.iter_mut().for_each(|sum| *sum /= folds);
        }
    }

    fn single(&self, out: &mut [&mut [f64]]) {
        let [lower, upper, value] = self.outputs(out);
        self.look_up(0, 0, Source::Column(0), |row, entry| {
            (lower[row], upper[row], value[row]) = (entry.lower, entry.upper, entry.value);
        });
    }

    fn cross_binary(&self, out: &mut [&mut [f64]]) {
        // Unlike `f64::min` and `f64::max`, these are one instruction each.
        let min = |a: f64, b: f64| if a < b { a } else { b };
        let max = |a: f64, b: f64| if a > b { a } else { b };
        let [lower, upper, value] = self.outputs(out);
        lower.fill(1.0);
        upper.fill(0.0);
        self.merge_folds(0, Source::Column(0), value, |row, entry| {
            (lower[row], upper[row]) = (min(lower[row], entry.lower), max(upper[row], entry.upper));
        });
        for ((lower, upper), value) in lower.iter_mut().zip(upper).zip(value) {
            (*lower, *upper, *value) = if value.is_nan() {
                (f64::NAN, f64::NAN, f64::NAN)
            } else {
                (*lower, *upper, min(max(*value, *lower), *upper))
            };
        }
    }

    fn cross_regression(&self, out: &mut [&mut [f64]]) {
        let mut means = vec![[Mean::of(self.task.folds); 3]; self.rows.len()];
        for fold in 0..self.task.folds {
            self.look_up(fold, 0, Source::Column(0), |row, entry| {
                let [lower, upper, value] = &mut means[row];
                lower.add(entry.lower);
                upper.add(entry.upper);
                value.add(entry.value);
            });
        }
        for (field, column) in self.outputs::<3>(out).into_iter().enumerate() {
            column.iter_mut().zip(&means).for_each(|(out, means)| *out = means[field].value());
        }
    }

    fn one_vs_rest(&self, out: &mut [&mut [f64]]) {
        for (class, column) in out.iter_mut().enumerate() {
            self.merge_folds(
                class,
                Source::Column(class),
                &mut column[self.rows.clone()],
                |_, _| {},
            );
        }
        self.normalise(out);
    }

    /// Couples the pairs: `1 / q_i = 1 + the sum over j of r_ji / r_ij`, which is the published
    /// `sum of 1 / r_ij - (K - 2)` without its cancellation.
    fn one_vs_one(&self, out: &mut [&mut [f64]]) {
        out.iter_mut().for_each(|column| column[self.rows.clone()].fill(1.0));
        let odds = &mut [0.0; BLOCK][..self.rows.len()];
        for (table, (i, j)) in pairs(self.task.columns).enumerate() {
            self.merge_folds(table, Source::Pair(i, j), odds, |_, _| {});
            for r in odds.iter_mut() {
                // Huge weights can round a probability to 0 or 1.
                *r = (*r / (1.0 - *r)).clamp(1e-100, 1e100);
            }
            out[i][self.rows.clone()].iter_mut().zip(&*odds).for_each(|(sum, odds)| *sum += odds);
            out[j][self.rows.clone()]
                .iter_mut()
                .zip(&*odds)
                .for_each(|(sum, odds)| *sum += odds.recip());
        }
        for column in out.iter_mut() {
            column[self.rows.clone()].iter_mut().for_each(|sum| *sum = sum.recip());
        }
        self.normalise(out);
    }

    fn normalise(&self, out: &mut [&mut [f64]]) {
        let mut totals = [0.0; BLOCK];
        for column in out.iter() {
            totals.iter_mut().zip(&column[self.rows.clone()]).for_each(|(total, q)| *total += q);
        }
        for column in out {
            column[self.rows.clone()].iter_mut().zip(totals).for_each(|(q, total)| *q /= total);
        }
    }

    fn baseline(&self, out: &mut [&mut [f64]]) {
        let [probability] = self.outputs(out);
        for (row, out) in probability.iter_mut().enumerate() {
            let folds = self.models.at(row).iter().enumerate();
            let sum: f64 =
                folds.map(|(fold, curve)| curve.curve_at(self.column(fold, 0)[row])).sum();
            *out = sum / self.task.folds as f64;
        }
    }
}
