//! The smooth estimate: a path of straight lines that follows the guide between the bounds.
//!
//! Format 2 stores the guide and not the path, so a change to these numbers needs a new format.

use crate::calibration::fit::polyline::Polyline;
use crate::calibration::fit::steps::{Bounds, Span};
use crate::calibration::float::{between, from_key, share, to_key};

/// The part of the estimate that moves with the guide even where a bound holds it back.
pub const FREE: f64 = 0.01;
/// Scores this many floats apart differ only by rounding, and get one estimate if the bounds allow.
const NEAR_TIE: i64 = 4;

/// What a table gives for a range of scores: the lower and upper bound, and the intercept and
/// slope of the value.
#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
pub struct Entry(pub [f64; 4]);

impl Entry {
    pub const NAN: Self = Self([f64::NAN; 4]);

    pub fn flat(span: Span, value: f64) -> Self {
        Self([span.lower, span.upper, value, 0.0])
    }

    /// A line from `start` at the span's first score towards `end` at the score `to`.
    fn line(span: Span, start: f64, to: f64, end: f64) -> Self {
        let from = span.from;
        // Both ends move inwards by the most that rounding can move them out.
        let steepness = (end - start) / (to - from);
        let slack =
            |score: f64, value: f64| 4.0 * f64::EPSILON * ((steepness * score).abs() + value.abs());
        let first = start + slack(from, start);
        let slope = (end - slack(from, start) - slack(to, end) - first) / (to - from);
        let line = Self([span.lower, span.upper, first - slope * from, slope]);
        let holds = slope > 0.0 && line.at(from)[2] >= start && line.at(to.next_down())[2] <= end;
        if holds { line } else { Self::flat(span, start) }
    }

    /// The bounds and the value.
    #[inline(always)]
    pub fn at(&self, score: f64) -> [f64; 3] {
        let [lower, upper, intercept, slope] = self.0;
        [lower, upper, intercept + slope * finite(score)]
    }
}

/// Unlike `f64::clamp`, this is one instruction for each end.
#[inline(always)]
fn finite(score: f64) -> f64 {
    let score = if score > f64::MIN { score } else { f64::MIN };
    if score < f64::MAX { score } else { f64::MAX }
}

/// Each entry of the path, with the score at which it starts. `range` is that of the bounds, and
/// the estimate stays within `limits`.
pub fn path(
    bounds: &Bounds,
    guide: &Polyline,
    (a, b): (f64, f64),
    limits: (f64, f64),
) -> Vec<(f64, Entry)> {
    let spans = with_knots(bounds, guide);
    let nudged = |score: f64, floats: i64| {
        from_key((to_key(score) + floats).clamp(to_key(f64::NEG_INFINITY), to_key(f64::INFINITY)))
    };
    let (mut behind, mut ahead, mut rank, mut least) = (0, 0, 0, limits.0);
    let point = |span: &Span| {
        let reached = |at: usize, score: f64| {
            at + spans[at + 1..].iter().take_while(|span| span.from <= score).count()
        };
        behind = reached(behind, nudged(span.from, -NEAR_TIE));
        ahead = reached(ahead, nudged(span.from, NEAR_TIE));
        rank += guide.0[rank..].iter().take_while(|knot| knot.from <= span.from).count();

        let (lower, upper, wish) =
            (spans[ahead].lower, spans[behind].upper, guide.after(rank, span.from));
        let value = if lower < upper {
            let (held, free) = (wish.clamp(lower, upper), between(lower, upper, share(a, b, wish)));
            (1.0 - FREE) * held + FREE * free
        } else {
            between(upper, lower, 0.5)
        };
        least = value.max(least).min(limits.1).clamp(span.lower, span.upper);
        least
    };
    let values: Vec<f64> = spans.iter().map(point).collect();

    let entry = |(at, &span): (usize, &Span)| {
        let next = spans.get(at + 1).map(|next| (next.from, values[at + 1].min(span.upper)));
        let entry = match next {
            Some((_, end)) if at == 0 => Entry::flat(span, end),
            Some((to, end)) => Entry::line(span, values[at], to, end),
            None => Entry::flat(span, values[at]),
        };
        (span.from, entry)
    };
    spans.iter().enumerate().map(entry).collect()
}

/// The spans of the bounds, cut at the guide's knots. A knot that almost touches a step would make
/// a cliff, and is left out.
fn with_knots(bounds: &Bounds, guide: &Polyline) -> Vec<Span> {
    let mut cut = Vec::with_capacity(bounds.lower.0.len() + bounds.upper.0.len() + guide.0.len());
    let mut knots = guide.0.iter().map(|knot| knot.from).peekable();
    let mut spans = bounds.spans().peekable();
    while let Some(span) = spans.next() {
        let to = spans.peek().map_or(f64::INFINITY, |next| next.from);
        cut.push(span);
        while let Some(from) = knots.next_if(|&knot| knot < to) {
            let room = (1e-6 * from.abs()).min(1e-3 * (to - span.from));
            if (from - span.from).min(to - from) > room {
                cut.push(Span { from, ..span });
            }
        }
    }
    cut
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::calibration::kinds::Kind;
    use crate::calibration::testing::{Sample, at, config, predictions, probes};

    fn kinds() -> impl Strategy<Value = &'static Kind> {
        prop::sample::select(&["binary", "regression"]).prop_map(|name| Kind::named(name).unwrap())
    }

    /// Scores whose distinct values are far more than a last bit apart.
    fn ordinary() -> impl Strategy<Value = Sample> {
        let shapes: Vec<fn(f64) -> f64> = vec![
            |u| u,
            |u| (u * 10.0).round() / 10.0,
            |u| (u * 550.0).round() + 300.0,
            |u| ((u + 1e-6) / (1.0 - u)).ln(),
            |u| u.powi(3) / 50.0,
        ];
        Sample::shaped(400, prop::sample::select(shapes))
            .prop_filter("too few rows", Sample::is_enough)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1500, ..config() })]

        #[test]
        fn stays_between_the_exact_bounds_and_never_falls(
            sample in Sample::any(60).prop_filter("too few rows", Sample::is_enough),
            kind in kinds(),
        ) {
            let calibrator = sample.fit(kind);
            let bounds = calibrator.map.tables()[0].clone();
            let mut scores = probes(&sample.scores);
            scores.extend(sample.scores.windows(2).map(|pair| pair[0] / 2.0 + pair[1] / 2.0).filter(|s| !s.is_nan()));
            scores.sort_by(f64::total_cmp);
            let found = predictions(calibrator, &scores);
            prop_assert!(found[2].is_sorted());
            for (row, &score) in scores.iter().enumerate() {
                let [lower, upper, value] = [0, 1, 2].map(|column| found[column][row]);
                prop_assert_eq!((lower, upper), (at(&bounds.lower, score), at(&bounds.upper, score)));
                prop_assert!(lower <= value && value <= upper);
                prop_assert!(kind.name == "regression" || (0.0 < value && value < 1.0));
            }
        }

        #[test]
        fn rises_strictly_and_ignores_a_last_bit(sample in ordinary(), kind in kinds()) {
            let mut scores = sample.scores.clone();
            scores.sort_by(f64::total_cmp);
            scores.dedup();
            let (low, high) = (scores[0], scores[scores.len() - 1]);
            let (a, b) = sample.fit(kind).map.range();
            prop_assume!(low < high && a < b);
            let grid: Vec<f64> = (0..=500).map(|step| low + (high - low) * f64::from(step) / 500.0).collect();
            prop_assert!(predictions(sample.fit(kind), &grid)[2].is_sorted_by(|a, b| a < b));

            let around = &predictions(sample.fit(kind), &probes(&scores))[2];
            prop_assert!(around[..3 * scores.len()].chunks(3).all(|near| near[2] - near[0] < 1e-8));
        }
    }
}
