//! What the multiclass rules share: the lookups of a block of rows, by fold and table.

use std::convert::identity;
use std::ops::Range;

use super::body::Body;
use super::columns::{normalise, zip_with};
use super::corridor::{Corridor, ScoreScale, Trust};
use super::pair_score::to_pair_scores;
use crate::calibration::fit::guide::Scaling;
use crate::calibration::fit::mask::unmasked;
use crate::calibration::fit::steps::Bounds;
use crate::calibration::lookup::{Arena, BLOCK, Table, with_simd};
use crate::calibration::predict::entry::Entry;
use crate::calibration::predict::{
    Batch, ByRow, Columns, Compiled, Merge, Setup, Task, Written, compile,
};

const LANES: usize = 32;

/// A compiled multiclass calibrator. It has corridors and their guide for the smooth estimate, or
/// entries for a published merger.
#[derive(Debug)]
pub struct ClassTables {
    /// If the guide is not held at all, one open corridor serves for every table.
    corridors: Box<[Table<Corridor>]>,
    guide: Option<Scaling>,
    trust: Trust,
    /// The exact bounds, which only the `details` of the smooth estimate read.
    exact: Vec<Bounds>,
    entries: Box<[Table<Entry>]>,
    scale: ScoreScale,
    mask_depth: f64,
}

impl ClassTables {
    pub fn new(body: Body, scale: ScoreScale, trust: Trust, setup: Setup) -> Self {
        let gaps = body.holding.gaps;
        let guide = body.scaling.filter(|_| setup.merge == Merge::Smooth);
        let (exact, merged) =
            if guide.is_some() { (body.tables, Vec::new()) } else { (Vec::new(), body.tables) };
        let corridors = |bounds| Table::new(Corridor::all(bounds, scale, gaps), Corridor::NAN);
        let open = [Bounds::unknown()];
        let held = if trust.share > 0.0 { &exact[..] } else { &open };
        Self {
            corridors: held.iter().map(corridors).collect(),
            entries: merged
                .iter()
                .map(|bounds| compile::merged(bounds, (0.0, 1.0), setup))
                .collect(),
            guide,
            trust,
            exact,
            scale,
            mask_depth: body.mask_depth.unwrap_or(f64::MAX),
        }
    }
}

impl Compiled for ClassTables {
    fn size(&self) -> usize {
        let tables =
            self.corridors.iter().map(Table::size).chain(self.entries.iter().map(Table::size));
        let steps =
            |bounds: &Bounds| size_of_val(&bounds.lower.0[..]) + size_of_val(&bounds.upper.0[..]);
        tables.chain(self.exact.iter().map(steps)).sum()
    }

    fn move_to(&mut self, arena: &mut Arena) {
        self.corridors.iter_mut().for_each(|table| table.move_to(arena));
        self.entries.iter_mut().for_each(|table| table.move_to(arena));
    }
}

/// The score columns that a table reads.
#[derive(Clone, Copy)]
pub enum Operand {
    Column(usize),
    /// The columns of the non-event and of the event.
    Pair(usize, usize),
}

/// Turns the logits of one fold into the columns that the tables read.
pub type FromLogits = fn(&[&[f64]]) -> Vec<Vec<f64>>;
/// Fills zeroed columns with numbers in proportion to the probabilities of some rows, over some
/// folds.
pub type Combine = fn(&mut Lookups, Range<usize>, Range<usize>, &mut [&mut [f64]]);

/// The state that the lookups of one batch share.
pub struct Lookups<'a> {
    pub task: &'a Task,
    /// The rows' predictors in each fold.
    predictors: Vec<ByRow<'a, ClassTables>>,
    /// The score columns, with each masked logit as -inf.
    scores: &'a [&'a [f64]],
    /// Those columns as the tables take them.
    inputs: &'a [&'a [f64]],
    pair_scores: Vec<f64>,
    /// A column for each class, in proportion to its probability under the guide of a fold.
    guide_values: Vec<Vec<f64>>,
    /// Room for the bounds and values of one lookup.
    spare: Vec<f64>,
}

impl Lookups<'_> {
    pub fn run<T>(
        batch: &Batch,
        from_logits: Option<FromLogits>,
        run: impl FnOnce(Lookups) -> T,
    ) -> T {
        let &Batch { task, mut scores, .. } = batch;
        let compiled: Vec<_> =
            (0..task.folds).map(|fold| batch.predictors.compiled(fold)).collect();
        let predictors: Vec<ByRow<ClassTables>> =
            compiled.iter().map(|fold| ByRow::of(fold)).collect();

        let unmask = |(logits, predictors): (_, &ByRow<ClassTables>)| {
            unmasked(logits, |row| predictors.at(row).mask_depth)
        };
        let folds = scores.chunks(task.columns).zip(&predictors).filter(|_| task.style.logits);
        let logits: Vec<_> = folds.flat_map(unmask).collect();
        let logits: Vec<&[f64]> = logits.iter().map(AsRef::as_ref).collect();
        scores = if task.style.logits { &logits } else { scores };

        let converted = from_logits
            .map(|convert| Vec::from_iter(logits.chunks(task.columns).flat_map(convert)));
        let converted: Vec<&[f64]> = converted.iter().flatten().map(Vec::as_slice).collect();
        let inputs = if converted.is_empty() { scores } else { &converted };

        let block = vec![0.0; scores[0].len().min(BLOCK)];
        run(Lookups {
            task,
            predictors,
            scores,
            inputs,
            spare: block.repeat(3),
            pair_scores: block,
            guide_values: Vec::new(),
        })
    }

    fn make_room(&mut self, block: usize) {
        let columns = if is_guided(self.task) { self.task.columns } else { 0 };
        self.guide_values = vec![vec![0.0; block.min(self.scores[0].len())]; columns];
    }

    /// The published mergers join folds within each table. Smooth estimates are averaged whole.
    pub fn predict<'a>(
        mut self,
        columns: Columns<'a>,
        block: usize,
        combine: Combine,
    ) -> Written<'a> {
        let folds = self.task.folds;
        let is_held = |predictors: &ByRow<ClassTables>| match predictors {
            ByRow::Shared(predictor) => predictor.trust.share > 0.0,
            ByRow::PerRow(predictors) => {
                predictors.iter().any(|predictor| predictor.trust.share > 0.0)
            }
        };
        let (block, combine) = match !is_guided(self.task) || self.predictors.iter().any(is_held) {
            true => (block, combine),
            false => (BLOCK, guide_alone as Combine),
        };
        self.make_room(block);
        columns.in_zeroed_blocks(block, |rows, out| {
            if !is_guided(self.task) || folds == 1 {
                combine(&mut self, rows, 0..folds, out);
                return normalise(out);
            }
            let mut buffer = vec![0.0; out.len() * rows.len()];
            for fold in 0..folds {
                buffer.fill(0.0);
                let mut of_fold: Vec<&mut [f64]> = buffer.chunks_mut(rows.len()).collect();
                combine(&mut self, rows.clone(), fold..fold + 1, &mut of_fold);
                normalise(&mut of_fold);
                for (mean, column) in out.iter_mut().zip(of_fold) {
                    zip_with(mean, column, |mean, q| mean + q / folds as f64);
                }
            }
        })
    }

    pub fn details<'a>(mut self, columns: Columns<'a>, operands: &[Operand]) -> Written<'a> {
        self.make_room(BLOCK);
        self.task.write_details(columns, identity, |rows, fold, table, [lower, upper, value]| {
            self.look_up(rows.clone(), fold, (table, operands[table]), [lower, upper, value]);
            if is_guided(self.task) {
                let (predictors, task) = (self.predictors[fold].slice(rows.clone()), self.task);
                let scores = table_scores(
                    task,
                    &self.inputs[fold * task.columns..],
                    rows,
                    operands[table],
                    &mut self.pair_scores,
                );
                for (row, &score) in scores.iter().enumerate() {
                    let exact = &predictors.at(row).exact[table];
                    [lower[row], upper[row]] = [&exact.lower, &exact.upper]
                        .map(|bound| if score.is_nan() { score } else { bound.at(score) });
                }
            }
        })
    }

    /// Writes one table's probability over some folds.
    pub fn merge_folds(
        &mut self,
        rows: Range<usize>,
        folds: Range<usize>,
        table: (usize, Operand),
        out: &mut [f64],
    ) {
        let (backend, multiplies) = (self.task.backend, self.task.multiplies_odds());
        let mut spare = std::mem::take(&mut self.spare);
        let mut columns = spare.chunks_mut(rows.len());
        let [lower, upper, value] = std::array::from_fn(|_| columns.next().unwrap_or_default());
        self.look_up(rows.clone(), folds.start, table, [lower, upper, out]);
        for fold in folds.clone().skip(1) {
            self.look_up(rows.clone(), fold, table, [lower, upper, value]);
            match multiplies {
                true => backend.run(|| zip_with(out, value, |a, b| a * b)),
                false => backend.run(|| zip_with(out, value, |a, b| a + b)),
            }
        }
        if multiplies {
            backend.run(|| out.iter_mut().for_each(|odds| *odds = 1.0 / (1.0 + *odds)));
        } else if folds.len() > 1 {
            out.iter_mut().for_each(|sum| *sum /= folds.len() as f64);
        }
        self.spare = spare;
    }

    /// Writes each row's value in one table, and under a published merger its bounds. The tables of
    /// a fold must be taken in order, since the first consults the guides for all.
    fn look_up(
        &mut self,
        rows: Range<usize>,
        fold: usize,
        (table, operand): (usize, Operand),
        [lower, upper, value]: [&mut [f64]; 3],
    ) {
        let Task { backend, columns, .. } = *self.task;
        if is_guided(self.task) && table == 0 {
            self.consult_guides(rows.clone(), fold);
        }
        let (Operand::Column(last) | Operand::Pair(_, last)) = operand;
        let inputs = &self.inputs[fold * columns..];
        let stream = inputs[last][rows.clone()].as_ptr();
        let scores = table_scores(self.task, inputs, rows.clone(), operand, &mut self.pair_scores);
        let predictors = self.predictors[fold].slice(rows.clone());
        if !is_guided(self.task) {
            let pick = pick(move |compiled| &compiled.entries[table]);
            return predictors.look_up(backend, pick, (scores, stream), [lower, upper, value]);
        }

        let at = rows.start % self.guide_values[0].len();
        value.copy_from_slice(&self.guide_values[last][at..][..rows.len()]);
        if let Operand::Pair(first, _) = operand {
            let other = &self.guide_values[first][at..];
            backend.run(|| zip_with(value, other, |event, other| event / (event + other)));
        }
        let (mut corridors, scale) = ([&Corridor::NAN; BLOCK], predictors.at(0).scale);
        let corridor =
            pick(move |compiled| &compiled.corridors[table.min(compiled.corridors.len() - 1)]);
        predictors.find(backend, corridor, (scores, stream), &mut corridors);
        match predictors {
            ByRow::Shared(&ClassTables { trust, .. }) => with_simd!(backend, |simd| {
                Corridor::hold(simd, &corridors, scale, (scores, value), move |_, score| {
                    trust.at(score)
                })
            }),
            ByRow::PerRow(predictors) => with_simd!(backend, |simd| {
                Corridor::hold(simd, &corridors, scale, (scores, value), |row, score| {
                    predictors[row].trust.at(score)
                })
            }),
        }
    }

    fn consult_guides(&mut self, rows: Range<usize>, fold: usize) {
        let scores = &self.scores[fold * self.task.columns..][..self.task.columns];
        let first = rows.start - rows.start % self.guide_values[0].len();
        let mut out = Vec::from_iter(self.guide_values.iter_mut().map(Vec::as_mut_slice));
        apply_guides(self.predictors[fold], scores, rows, first, &mut out);
    }
}

/// Writes what the tables of one fold would give if none of them held its guide.
fn guide_alone(
    lookups: &mut Lookups,
    rows: Range<usize>,
    folds: Range<usize>,
    out: &mut [&mut [f64]],
) {
    let (task, predictors) = (lookups.task, lookups.predictors[folds.start]);
    let scores = &lookups.scores[folds.start * task.columns..][..task.columns];
    apply_guides(predictors, scores, rows.clone(), rows.start, out);
    // Normalising then spreads a NaN over its row.
    let scale = predictors.at(0).scale;
    for (column, scores) in out.iter_mut().zip(scores) {
        let checked = move |value, score| if scale.accepts(score) { value } else { f64::NAN };
        task.backend.run(|| zip_with(column, &scores[rows.clone()], checked));
    }
}

/// Writes the guides' values of some `rows`. `out` starts at the row `first`.
fn apply_guides(
    predictors: ByRow<ClassTables>,
    scores: &[&[f64]],
    rows: Range<usize>,
    first: usize,
    out: &mut [&mut [f64]],
) {
    // Rows of one guide go through it together, as vectors.
    let is_shared = matches!(predictors, ByRow::Shared(_));
    let split = rows.start + if is_shared { rows.len() / LANES * LANES } else { 0 };
    let guide = |row| predictors.at(row).guide.as_ref().expect("the smooth estimate has a guide");
    Scaling::in_lanes::<LANES>(guide, scores, rows.start..split, |rows, values| {
        out.iter_mut()
            .zip(values)
            .for_each(|(column, lane)| column[rows.start - first..][..LANES].copy_from_slice(lane));
    });
    Scaling::in_lanes::<1>(guide, scores, split..rows.end, |rows, values| {
        out.iter_mut().zip(values).for_each(|(column, lane)| column[rows.start - first] = lane[0]);
    });
}

/// Gives the scores that a table looks up, from the `inputs` of its fold. A pair's are written to
/// `room`.
fn table_scores<'a>(
    task: &Task,
    inputs: &[&'a [f64]],
    rows: Range<usize>,
    operand: Operand,
    room: &'a mut [f64],
) -> &'a [f64] {
    match operand {
        Operand::Column(class) => &inputs[class][rows],
        Operand::Pair(non_event, event) => {
            let pairs = &mut room[..rows.len()];
            pairs.copy_from_slice(&inputs[non_event][rows.clone()]);
            to_pair_scores(task.backend, pairs, &inputs[event][rows], task.style.logits);
            pairs
        }
    }
}

fn is_guided(task: &Task) -> bool {
    task.style.merge == Merge::Smooth
}

/// Gives a closure the signature of one that picks a table.
fn pick<E, F: Fn(&ClassTables) -> &Table<E>>(closure: F) -> F {
    closure
}
