//! Turns scores into the two ends of their intervals.

use super::pieces::{Piece, on_line, starting_at};
use crate::calibration::fit::steps::Span;
use crate::calibration::float::{from_key, to_key};
use crate::calibration::lookup::{Arena, BLOCK, Table, fetching, rank_among, with_simd};
use crate::calibration::predict::entry::Entry;
use crate::calibration::predict::{Batch, ByRow, Columns, Compiled, Line, Written, map_entries};

/// A block whose scores span no more entries tries each in turn, which is quicker than a search.
const FEW_ENTRIES: usize = 5;

/// The compiled interval. An entry has the intercept and slope of the low end, and then those of
/// the high end.
#[derive(Debug)]
pub struct Ends {
    table: Table<Entry>,
    pieces: [Vec<Piece>; 2],
}

impl Ends {
    pub fn new(pieces: [Vec<Piece>; 2]) -> Self {
        let mut starts: Vec<f64> = pieces.iter().flatten().map(|piece| piece.from).collect();
        starts.sort_by(f64::total_cmp);
        starts.dedup();
        let entry = |from: f64| {
            let [low, high] = pieces.each_ref().map(|end| starting_at(end, from)[0]);
            (from, Entry([low.intercept, low.slope, high.intercept, high.slope]))
        };
        Self { table: Table::new(starts.into_iter().map(entry).collect(), Entry::NAN), pieces }
    }
}

impl Compiled for Ends {
    fn size(&self) -> usize {
        self.table.size() + self.pieces.iter().map(|end| size_of_val(&end[..])).sum::<usize>()
    }

    fn move_to(&mut self, arena: &mut Arena) {
        self.table.move_to(arena);
    }

    fn entries(&self) -> Option<&Table<Entry>> {
        Some(&self.table)
    }

    fn curves(&self) -> Vec<Vec<Line>> {
        let line = |&Piece { from, intercept, slope }: &Piece| {
            let span = Span { from, lower: 0.0, upper: 0.0 };
            Line { span, intercept, slope, anchor: 0.0, is_log_odds: false }
        };
        self.pieces.iter().map(|pieces| pieces.iter().map(line).collect()).collect()
    }
}

#[inline(always)]
fn ends([low, low_slope, high, high_slope]: [f64; 4], score: f64) -> [f64; 2] {
    in_order(on_line(low, low_slope, score), on_line(high, high_slope, score))
}

/// Ends that cross are swapped.
#[inline(always)]
fn in_order(low: f64, high: f64) -> [f64; 2] {
    [if high < low { high } else { low }, if high < low { low } else { high }]
}

pub fn predict<'a>(batch: &Batch, columns: Columns<'a>) -> Written<'a> {
    let (backend, mut entries) = (batch.task.backend, [&Entry::NAN; BLOCK]);
    columns.in_buffered_blocks(backend, |rows, [lows, highs]| {
        let scores = &batch.scores[0][rows.clone()];
        if let ByRow::Shared([predictor]) = batch.predictors {
            let table = &predictor.compiled::<Ends>().table;
            if backend.run(
                #[inline(always)]
                || try_each(table, scores, lows, highs),
            ) {
                return;
            }
        }
        batch.find(rows, 0, &mut entries);
        with_simd!(backend, |simd| map_entries(simd, &entries, scores, [lows, highs], ends));
    })
}

/// Predicts each end from its own score column.
pub fn predict_quantiles<'a>(batch: &Batch, columns: Columns<'a>) -> Written<'a> {
    let (backend, mut entries) = (batch.task.backend, [&Entry::NAN; BLOCK]);
    columns.in_buffered_blocks(backend, |rows, ends: &mut [[f64; BLOCK]; 2]| {
        for (end, values) in ends.iter_mut().enumerate() {
            let scores = batch.find(rows.clone(), end, &mut entries);
            for ((value, Entry(lines)), &score) in values.iter_mut().zip(entries).zip(scores) {
                *value = on_line(lines[2 * end], lines[2 * end + 1], score);
            }
        }
        let [lows, highs] = ends;
        for (low, high) in lows.iter_mut().zip(highs).take(rows.len()) {
            let is_nan = low.is_nan() | high.is_nan();
            [*low, *high] = if is_nan { [f64::NAN; 2] } else { in_order(*low, *high) };
        }
    })
}

/// Writes the ends, unless the scores span too many entries.
#[inline(always)]
fn try_each(table: &Table<Entry>, scores: &[f64], lows: &mut [f64], highs: &mut [f64]) -> bool {
    let (least, most) = scores.iter().fold((i64::MAX, i64::MIN), |(least, most), &score| {
        (least.min(to_key(score)), most.max(to_key(score)))
    });
    let [least, most] = [least, most].map(from_key);
    let [first, last] = [least, most].map(|end| rank_among(table.edges(), end));
    if least.is_nan() || most.is_nan() || last - first >= FEW_ENTRIES {
        return false;
    }
    fetching(&[scores.as_ptr()], scores.len(), |_| {});
    for at in first..=last {
        let (from, entry) =
            (if at == first { least } else { table.edges()[at - 1] }, table.entries()[at].0);
        for ((low, high), &score) in lows.iter_mut().zip(&mut *highs).zip(scores) {
            let (on_entry, kept) = (ends(entry, score), [*low, *high]);
            [*low, *high] = if score >= from { on_entry } else { kept };
        }
    }
    true
}
