//! A prediction interval for the outcome. Each end is a [`quantile`] curve with half the misses.

mod quantile;
mod rule;
mod tail;

use std::ops::Range;

use self::quantile::{Piece, Problem};
use self::rule::{Ends, on_line, predict};
use self::tail::fixed;
use super::codec::{Reader, Writer, ensure};
use super::{
    Fit, FitOptions, Fitted, Folds, Kind, Map, Meaning, Refusal, Results, Summary, Tables, Value,
};
use crate::calibration::fit::histogram::Histogram;
use crate::calibration::fit::order::allowed_misses;
use crate::calibration::fit::range::RangeRule;
use crate::calibration::fit::steps::mirrored;
use crate::calibration::float::first_where;
use crate::calibration::mass::FixedPoint;
use crate::calibration::predict::{Compiled, Merge, Rule, Setup};
use crate::calibration::rows::OutcomeRows;
use crate::calibration::sums::{Predictions, in_chunks};
use crate::calibration::{Error, Result};

pub static KIND: Kind = Kind {
    id: "interval",
    name: "interval",
    tag: 7,
    fit: Fit::Outcomes(fit),
    refuses: |_| {
        let fix = "an interval needs finite scores, so clip them";
        Some(Refusal { is_bad: f64::is_infinite, what: "infinite", fix })
    },
    summary: &[
        ("coverage", Summary::Float),
        ("score_min", Summary::Float),
        ("score_mean", Summary::Float),
        ("score_max", Summary::Float),
    ],
    read,
    tables: Tables::NONE,
    rule: Rule { predict, details: None },
    result: Results {
        meaning: Meaning::Interval,
        fields: &["outcome_low", "outcome_high"],
        folds: Folds::Refused,
    },
    format_1_merge: Merge::Smooth,
    options: &[],
    without_steps: Some("`predict` the scores of interest, or export it with `to_sql`"),
};

/// The pieces of the low end and of the high end. Each starts at minus infinity.
#[derive(Debug)]
struct Interval([Vec<Piece>; 2]);

fn fit(rows: OutcomeRows, options: &FitOptions) -> Result<Option<Fitted>> {
    let (n, tail) = (rows.weights.whole_rows(rows.scores.len())?, (1.0 - options.coverage) / 2.0);
    let all = Predictions::new(rows.scores, rows.outcomes, rows.weights, None);
    let ends = all.maxima(|row| [-row.prediction, row.prediction, -row.outcome, row.outcome]);
    let [lowest, highest, min, max] = [0.0 - ends[0], ends[1] + 0.0, 0.0 - ends[2], ends[3]];
    let (a, b) = match options.range_rule {
        RangeRule::Bounds(a, b) => (a, b),
        _ => (f64::NEG_INFINITY, f64::INFINITY),
    };
    if min < a || max > b {
        return Err(Error::outside_bounds(rows.outcomes, (a, b), "widen the bounds"));
    }
    let misses = allowed_misses(tail, n).min(n);
    if misses == 0 {
        return Ok(None);
    }
    let largest_score = highest.max(-lowest);
    // No residual is more than four times the largest value.
    let scale = FixedPoint::fitting(largest_score.max(max).max(-min), 48);
    let sum = |part: Range<usize>| {
        let own = |row| {
            i128::from(fixed(rows.scores[row], scale)) * i128::from(rows.weights.count(row) as i64)
        };
        part.map(own).sum::<i128>()
    };
    let score_sum = in_chunks(rows.scores.len(), sum, |a, b| a + b) as f64;
    let problem = Problem { rows, n, tail, misses, scale, score_sum, largest_score };
    let [negated, high] = problem.ends(options.interrupt);
    options.interrupt.check()?;

    let starts: Vec<_> = negated.iter().map(|&piece| (piece.from, piece)).collect();
    let low =
        mirrored(&starts).map(|(from, own)| Piece { from, intercept: 0.0 - own.intercept, ..own });
    let summary = vec![
        ("n", Value::Count(n as usize)),
        ("coverage", Value::Float(options.coverage)),
        ("score_min", Value::Float(lowest)),
        ("score_mean", Value::Float(scale.undo(score_sum / n as f64).clamp(lowest, highest))),
        ("score_max", Value::Float(highest)),
    ];
    let ends = [low.collect(), high].map(|pieces: Vec<Piece>| clipped(&pieces, a, b));
    Ok(Some(Fitted {
        map: Box::new(Interval(ends)),
        summary,
        scores: Histogram::of(rows.scores, rows.weights),
    }))
}

/// Replaces the parts beyond the bounds by level pieces, so that no row needs clipping.
fn clipped(pieces: &[Piece], a: f64, b: f64) -> Vec<Piece> {
    let mut kept: Vec<Piece> = Vec::with_capacity(pieces.len());
    for (at, &piece) in pieces.iter().enumerate() {
        let last = pieces.get(at + 1).map_or(f64::INFINITY, |next| next.from.next_down());
        let value = |score| on_line(piece.intercept, piece.slope, score);
        let starts = [
            (value(piece.from) < a).then_some(piece.from),
            first_where(piece.from, last, |score| value(score) >= a),
            first_where(piece.from, last, |score| value(score) > b),
        ];
        for (from, (intercept, slope)) in
            starts.into_iter().zip([(a, 0.0), (piece.intercept, piece.slope), (b, 0.0)])
        {
            let Some(from) = from else { continue };
            kept.pop_if(|last| last.from == from);
            kept.push(Piece { from, intercept, slope });
        }
    }
    kept.dedup_by_key(|piece| (piece.intercept, piece.slope));
    kept
}

fn read(body: &mut Reader, _: usize) -> Result<Box<dyn Map>> {
    let mut end = || {
        let numbers = body.floats(3)?;
        let piece = |&[from, intercept, slope]: &[f64; 3]| Piece { from, intercept, slope };
        let pieces: Vec<Piece> = numbers.as_chunks().0.iter().map(piece).collect();
        let is_complete = pieces.first().is_some_and(|first| first.from == f64::NEG_INFINITY);
        ensure(
            is_complete && pieces.is_sorted_by(|a, b| a.from < b.from),
            "its steps are out of order",
        )?;
        let is_finite = |piece: &Piece| piece.intercept.is_finite() && piece.slope.is_finite();
        ensure(pieces.iter().all(is_finite), "a parameter is not finite").map(|()| pieces)
    };
    Ok(Box::new(Interval([end()?, end()?])))
}

impl Map for Interval {
    fn write(&self, body: &mut Writer) {
        for pieces in &self.0 {
            body.length(pieces.len());
            pieces.iter().for_each(|own| body.numbers(&[own.from, own.intercept, own.slope]));
        }
    }

    fn compile(self: Box<Self>, _: Setup) -> Box<dyn Compiled> {
        Box::new(Ends::new(self.0))
    }
}
