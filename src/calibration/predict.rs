//! Applies predictors to rows, one block at a time, so that scratch memory stays constant.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use super::calibrator::Kind;
use super::lookup::{BLOCK, Backend, Query};
use super::merge::{Mean, Merge};
use super::multiclass::{pair_score, pairs};
use super::predictor::{Entry, Predictor};

/// A table of more entries than this does not stay in a core's own cache.
const CACHED_ENTRIES: usize = 1 << 15;

/// A predictor for each fold.
pub type Model = [Arc<Predictor>];

pub type Unwritten<'a> = &'a mut [MaybeUninit<f64>];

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

    /// Writes all of `out`: the bounds and their merged value, or a probability for each class.
    /// `scores` has the columns of the first fold, then those of the next.
    pub fn predict(&self, models: Models, scores: &[&[f64]], out: &mut [Unwritten]) {
        self.for_each_block(models, scores, out, 1, |block, out| match self.kind {
            Kind::Binary | Kind::Regression if self.folds == 1 => block.single(out),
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
                block.look_up(
                    fold,
                    table,
                    sources[table],
                    &[],
                    |row, &Entry { lower, upper, value }| {
                        let is_factor = self.multiplies_odds() && !value.is_nan();
                        let value = if is_factor {
                            Merge::Log.point(lower, upper, (0.0, 1.0))
                        } else {
                            value
                        };
                        let at = row * lookups + lookup;
                        (out[0][at], out[1][at], out[2][at]) = (lower, upper, value);
                    },
                );
            }
        });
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
        write: impl Fn(&Block, &mut [&mut [f64]]),
    ) {
        let len = scores[0].len();
        assert!(out.iter().all(|column| column.len() == len * stride));
        let zeros = vec![0.0; len.min(BLOCK) * stride];
        let mut columns: Vec<_> =
            out.iter_mut().map(|column| column.chunks_mut(BLOCK * stride)).collect();
        let mut parts = Vec::with_capacity(columns.len());
        for start in (0..len).step_by(BLOCK) {
            let rows = start..len.min(start + BLOCK);
            let next = columns.iter_mut().filter_map(Iterator::next);
            parts.clear();
            parts.extend(next.map(|part| part.write_copy_of_slice(&zeros[..rows.len() * stride])));
            write(
                &Block { task: self, models: models.slice(rows.clone()), scores, rows },
                &mut parts,
            );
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
}

impl Block<'_> {
    fn column(&self, fold: usize, column: usize) -> &[f64] {
        &self.scores[fold * self.task.columns + column][self.rows.clone()]
    }

    /// The three outputs, at a length that lets the compiler drop bounds checks.
    #[inline(always)]
    fn bounds<'o>(&self, out: &'o mut [&mut [f64]]) -> [&'o mut [f64]; 3] {
        let [lower, upper, value] = out else { unreachable!("bounds have three columns") };
        [lower, upper, value].map(|column| &mut column[..self.rows.len()])
    }

    /// Hands `visit` each row of the block with its entry in one table.
    #[inline(always)]
    fn look_up(
        &self,
        fold: usize,
        table: usize,
        source: Source,
        streams: &[*const f64],
        mut visit: impl FnMut(usize, &Entry),
    ) {
        let len = self.rows.len();
        let mut ratios;
        let scores = match source {
            Source::Column(column) => self.column(fold, column),
            Source::Pair(i, j) => {
                ratios = [0.0; BLOCK];
                let both = self.column(fold, i).iter().zip(self.column(fold, j));
                ratios.iter_mut().zip(both).for_each(|(ratio, (&i, &j))| *ratio = pair_score(i, j));
                &ratios[..len]
            }
        };
        let mut ranks = [0; BLOCK];
        match self.models {
            Models::Shared(model) => {
                let table = &model[fold].tables()[table];
                let (entries, cold) = (&*table.entries, table.entries.len() > CACHED_ENTRIES);
                self.task.backend.rank(
                    |_| &table.index,
                    Query { scores, streams, cold },
                    &mut ranks,
                );
                let entry = |row: usize| &entries[ranks[row] as usize];
                if cold {
                    (0..len).for_each(|row| entry(row).prefetch());
                }
                (0..len).for_each(|row| visit(row, entry(row)));
            }
            Models::PerRow(models) => {
                let tables: Vec<_> =
                    models.iter().map(|model| &model[fold].tables()[table]).collect();
                self.task.backend.rank(
                    |row| &tables[row].index,
                    Query { scores, streams, cold: true },
                    &mut ranks,
                );
                let entry = |row: usize| &tables[row].entries[ranks[row] as usize];
                (0..len).for_each(|row| entry(row).prefetch());
                (0..len).for_each(|row| visit(row, entry(row)));
            }
        }
    }

    /// Writes one table's probability over all folds, and hands `visit` the entries behind it.
    /// `outputs` are fetched ahead along with the scores, one for each fold.
    #[inline(always)]
    fn merge_folds(
        &self,
        table: usize,
        source: Source,
        outputs: &[*const f64],
        out: &mut [f64],
        mut visit: impl FnMut(usize, &Entry),
    ) {
        let (out, multiplies) = (&mut out[..self.rows.len()], self.task.multiplies_odds());
        out.fill(multiplies.into());
        for fold in 0..self.task.folds {
            let (Source::Column(column) | Source::Pair(_, column)) = source;
            let scores = self.column(fold, column).as_ptr();
            let streams = [scores, outputs.get(fold).copied().unwrap_or(scores)];
            self.look_up(fold, table, source, &streams, |row, entry| {
                out[row] = if multiplies { out[row] * entry.value } else { out[row] + entry.value };
                visit(row, entry);
            });
        }
        if multiplies {
            out.iter_mut().for_each(|odds| *odds = 1.0 / (1.0 + *odds));
        } else if self.task.folds > 1 {
            out.iter_mut().for_each(|sum| *sum /= self.task.folds as f64);
        }
    }

    fn single(&self, out: &mut [&mut [f64]]) {
        let [lower, upper, value] = self.bounds(out);
        let streams = [self.column(0, 0), lower, upper, value].map(<[f64]>::as_ptr);
        self.look_up(0, 0, Source::Column(0), &streams, |row, entry| {
            (lower[row], upper[row], value[row]) = (entry.lower, entry.upper, entry.value);
        });
    }

    fn cross_binary(&self, out: &mut [&mut [f64]]) {
        // Unlike `f64::min` and `f64::max`, these are one instruction each.
        let min = |a: f64, b: f64| if a < b { a } else { b };
        let max = |a: f64, b: f64| if a > b { a } else { b };
        let [lower, upper, value] = self.bounds(out);
        let outputs = [&*lower, upper, value].map(<[f64]>::as_ptr);
        lower.fill(1.0);
        self.merge_folds(0, Source::Column(0), &outputs, value, |row, entry| {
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
            let streams = [self.column(fold, 0).as_ptr()];
            self.look_up(fold, 0, Source::Column(0), &streams, |row, entry| {
                let [lower, upper, value] = &mut means[row];
                lower.add(entry.lower);
                upper.add(entry.upper);
                value.add(entry.value);
            });
        }
        for (field, column) in out.iter_mut().enumerate() {
            column.iter_mut().zip(&means).for_each(|(out, means)| *out = means[field].value());
        }
    }

    fn one_vs_rest(&self, out: &mut [&mut [f64]]) {
        for (class, column) in out.iter_mut().enumerate() {
            self.merge_folds(class, Source::Column(class), &[column.as_ptr()], column, |_, _| {});
        }
        normalise(out);
    }

    /// Couples the pairs: `1 / q_i = 1 + the sum over j of r_ji / r_ij`, which is the published
    /// `sum of 1 / r_ij - (K - 2)` without its cancellation.
    fn one_vs_one(&self, out: &mut [&mut [f64]]) {
        let odds = &mut [0.0; BLOCK][..self.rows.len()];
        for (table, (i, j)) in pairs(self.task.columns).enumerate() {
            self.merge_folds(table, Source::Pair(i, j), &[], odds, |_, _| {});
            for r in odds.iter_mut() {
                // Huge weights can round a probability to 0 or 1.
                *r = (*r / (1.0 - *r)).clamp(1e-100, 1e100);
            }
            out[i].iter_mut().zip(&*odds).for_each(|(sum, odds)| *sum += odds);
            out[j].iter_mut().zip(&*odds).for_each(|(sum, odds)| *sum += odds.recip());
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

fn normalise(columns: &mut [&mut [f64]]) {
    let mut totals = [0.0; BLOCK];
    for column in columns.iter() {
        totals.iter_mut().zip(&**column).for_each(|(total, q)| *total += q);
    }
    for column in columns {
        column.iter_mut().zip(&totals).for_each(|(q, total)| *q /= total);
    }
}
