//! The smooth estimate for several classes, whose guide depends on all of a row's scores.
//!
//! So a table holds no path, but the corridor that the guide is kept in: the widened bounds, with
//! each step made a short ramp on its inner side.

use std::convert::identity;

use crate::calibration::fit::path::{held, widen};
use crate::calibration::fit::steps::{Bounds, Span};
use crate::calibration::float::{max, within};
use crate::calibration::lookup::{BLOCK, Simd};

/// The length of a ramp in log odds: too short to matter, and far longer than a last bit.
const RAMP: f64 = 1e-5;
/// A span shorter than this share of a ramp counts as a point.
const POINT: f64 = 1e-9;
/// A ramp passes over at most this many points in a row.
const MAX_POINTS: usize = 32;

/// How the tables hold the guide.
#[derive(Debug, Clone, Copy)]
pub struct Holding {
    /// Each bound is first moved outwards by this many times the gap between the two.
    pub gaps: f64,
    /// The share of a table's estimate that is the held guide. The rest is the guide itself.
    pub trust: f64,
}

impl Holding {
    /// Formats before 4 hold the guide fully, within the exact bounds.
    pub const EXACT: Self = Self { gaps: 0.0, trust: 1.0 };
}

/// The share of a table's estimate that is the held guide, by the table's score.
#[derive(Debug, Clone, Copy)]
pub struct Trust {
    pub share: f64,
    /// The scores that a mask gives. They tie sure rows with unsure ones, so their bounds do not
    /// hold the guide.
    pub masks: [f64; 2],
}

impl Trust {
    #[inline(always)]
    pub fn at(self, score: f64) -> f64 {
        if (score <= self.masks[0]) | (score >= self.masks[1]) { 0.0 } else { self.share }
    }
}

/// What a table's scores are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ScoreScale {
    SignedRatio,
    LogOdds,
    Given,
}

impl ScoreScale {
    /// Closes the gap that signed ratios have between -1 and 1.
    #[inline(always)]
    pub fn position(self, score: f64) -> f64 {
        match self {
            Self::SignedRatio => max(score.abs() - 1.0, 0.0).copysign(score),
            Self::LogOdds | Self::Given => score,
        }
    }

    /// Whether a class's own score is one that the tables can take.
    #[inline(always)]
    pub fn accepts(self, score: f64) -> bool {
        match self {
            Self::SignedRatio => (0.0..f64::INFINITY).contains(&score),
            Self::LogOdds => score < f64::INFINITY,
            Self::Given => !score.is_nan(),
        }
    }

    fn ramp(self, position: f64) -> f64 {
        RAMP * match self {
            Self::SignedRatio => 1.0 + position.abs(),
            Self::LogOdds => 1.0,
            Self::Given if 0.0 < position && position < 1.0 => position * (1.0 - position),
            Self::Given => position.abs(),
        }
    }
}

/// A bound, and the position, height and inverse length of its ramp.
type RampedBound = [f64; 4];

#[inline(always)]
fn ramp_height([_, at, height, per_length]: RampedBound, position: f64) -> f64 {
    // NaN, from endless positions or a ramp without length, counts as off the ramp.
    height * max(1.0 - (position - at).abs() * per_length, 0.0)
}

#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
pub struct Corridor {
    /// The lower bound, with the ramp to the next one.
    lower: RampedBound,
    /// The upper bound, with the ramp from the one before.
    upper: RampedBound,
}

impl Corridor {
    pub const NAN: Self =
        Self { lower: [f64::NAN, 0.0, 0.0, 0.0], upper: [f64::NAN, 0.0, 0.0, 0.0] };

    /// Lists each span's corridor, with the score at which it starts.
    pub fn all(bounds: &Bounds, scale: ScoreScale, gaps: f64) -> Vec<(f64, Self)> {
        let mut spans: Vec<Span> = bounds.spans().collect();
        widen(&mut spans, (0.0, 1.0), gaps);
        let ends = |at: usize| {
            [spans[at].from, spans.get(at + 1).map_or(f64::INFINITY, |next| next.from)]
                .map(|score| scale.position(score))
        };
        // Ties, and scores that differ only by rounding, make spans that a ramp passes over.
        let is_point = |&at: &usize| {
            let [start, end] = ends(at);
            start.is_finite() && end - start <= POINT * scale.ramp(start) + f64::MIN_POSITIVE
        };
        let corridor = |(at, &Span { from, lower, upper }): (usize, &Span)| {
            let before =
                (at.saturating_sub(MAX_POINTS)..at).rev().find(|at| !is_point(at)).unwrap_or(at);
            let next =
                (at + 1..spans.len()).take(MAX_POINTS).find(|at| !is_point(at)).unwrap_or(at);
            let ([start, end], is_level) = (ends(at), is_point(&at));
            let side = |bound: f64, at: f64, height: f64| {
                let length = scale.ramp(at).max(1e-300).min(end - start);
                [bound, at, height, if is_level { 0.0 } else { length.recip() }]
            };
            let entry = side(upper, start, upper - spans[before].upper.max(lower));
            let exit = side(lower, end, spans[next].lower.min(upper) - lower);
            (from, Self { lower: exit, upper: entry })
        };
        spans.iter().enumerate().map(corridor).collect()
    }

    /// Gives the estimate at a position where the guide gives `guide_value`.
    #[inline(always)]
    fn at(self, position: f64, guide_value: f64) -> f64 {
        let lower = self.lower[0] + ramp_height(self.lower, position);
        let upper = self.upper[0] - ramp_height(self.upper, position);
        within(held(guide_value, lower, upper, false), self.lower[0], self.upper[0])
    }

    /// Turns the guide's `values` into estimates. `trust` is that of a row at its score.
    #[inline(always)]
    pub fn hold(
        simd: impl Simd,
        corridors: &[&Self; BLOCK],
        scale: ScoreScale,
        (scores, values): (&[f64], &mut [f64]),
        trust: impl Fn(usize, f64) -> f64,
    ) {
        let estimate = identity(
            #[inline(always)]
            |corridor: Self, row: usize, score: f64, value: f64| {
                let trust = trust(row, score);
                trust * corridor.at(scale.position(score), value) + (1.0 - trust) * value
            },
        );
        let (eights, rest) = scores.as_chunks::<8>();
        for (eight, (corridors, scores)) in
            corridors.as_chunks::<8>().0.iter().zip(eights).enumerate()
        {
            let [a, b, c, d] = simd.transpose(std::array::from_fn(|at| &corridors[at].lower));
            let [e, f, g, h] = simd.transpose(std::array::from_fn(|at| &corridors[at].upper));
            let mut estimates: [f64; 8] = values.as_chunks().0[eight];
            for at in 0..8 {
                let corridor = Self {
                    lower: [a[at], b[at], c[at], d[at]],
                    upper: [e[at], f[at], g[at], h[at]],
                };
                estimates[at] = estimate(corridor, 8 * eight + at, scores[at], estimates[at]);
            }
            values.as_chunks_mut().0[eight] = estimates;
        }
        for row in scores.len() - rest.len()..scores.len() {
            values[row] = estimate(*corridors[row], row, scores[row], values[row]);
        }
    }
}
