//! Refuses scores that fall as the label rises, which would give a flat calibrator in silence.

use super::binary::Survey;
use crate::calibration::rows::Point;
use crate::calibration::{Error, Result};

/// Chance goes this many standard errors less than once in a hundred million fits.
const BEYOND_DOUBT: f64 = 6.0;

/// Correlates labels with the scores' ranks. `squares` is the sum of the squared labels, and `of`
/// says in a message which scores these are.
pub fn check(points: &[Point], squares: f64, of: impl FnOnce() -> String) -> Result<()> {
    let rows: f64 = points.iter().map(|point| point.weight).sum();
    let mean = points.iter().map(|point| point.total).sum::<f64>() / rows;
    let (mut before, mut moment) = (0.0, 0.0);
    for point in points {
        moment +=
            ((before + point.weight / 2.0) / rows - 0.5) * (point.total - mean * point.weight);
        before += point.weight;
    }
    // The variance of untied ranks. The smaller one of tied ranks would let a lone event decide.
    let variance = (squares - rows * mean * mean).max(1e-12 * rows) / 12.0;
    match -moment / variance.sqrt() {
        errors if errors > BEYOND_DOUBT => Err(Error::Falling { of: of(), errors }),
        _ => Ok(()),
    }
}

pub fn check_events(survey: &Survey, of: impl FnOnce() -> String) -> Result<()> {
    check(&survey.points, survey.points.iter().map(|point| point.total).sum(), of)
}
