//! A piece of a prediction, in the form that exports take.

use crate::calibration::fit::steps::{Span, mirrored};

/// From a score on, the value is `intercept + slope * (score - anchor)`, or its logistic.
#[derive(Debug, Clone, Copy)]
pub struct Line {
    pub span: Span,
    pub intercept: f64,
    pub slope: f64,
    pub anchor: f64,
    pub is_log_odds: bool,
}

impl Line {
    /// Turns lines over negated scores into the same lines over the scores.
    pub fn mirrored(lines: &[Self]) -> Vec<Self> {
        let flipped = |(from, line): (f64, Self)| Self {
            span: Span { from, ..line.span },
            slope: 0.0 - line.slope,
            anchor: 0.0 - line.anchor,
            ..line
        };
        let starts: Vec<_> = lines.iter().map(|&line| (line.span.from, line)).collect();
        mirrored(&starts).map(flipped).collect()
    }

    pub fn at(&self, score: f64) -> f64 {
        match self.slope == 0.0 || score == self.anchor {
            true => self.intercept,
            false => self.intercept + self.slope * (score - self.anchor),
        }
    }
}
