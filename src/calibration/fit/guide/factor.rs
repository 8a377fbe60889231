//! Finds a segment whose outcomes are a fraction or a multiple of the pooled ones.
//!
//! The total of skewed amounts is too noisy to show that, but its two parts are not. Of `n` rows,
//! the number with a positive outcome is Poisson with mean `n f frequency`, and their mean log is
//! normal around `mean_log + ln g`. Each of `f` and `g` is 1 or on a ladder of factors, and is
//! estimated by its posterior mean. This is the project's own method.

use std::f64::consts::LN_2;

use super::priors::outcomes as prior;
use crate::calibration::fit::positives::Positives;
use crate::calibration::float::exp;

/// The ladder has this many steps of √2 on each side of 1.
const RUNGS: usize = 20;

/// The factors of the pooled frequency and of the pooled severity. `level` is the mean that the
/// pooled guide expects of these rows, over the mean of all.
pub fn factors(segment: Positives, rows: f64, pooled: Positives, level: f64) -> [f64; 2] {
    // Scores may stand for either part, so each may be any factor from 1 to `level` by itself.
    let level = libm::log(level.clamp(1e-100, 1e100));
    let unexplained = |log: f64| log - log.clamp(level.min(0.0), level.max(0.0));

    let positive_rows = rows * segment.frequency;
    let observed = libm::log(segment.frequency.max(f64::MIN_POSITIVE) / pooled.frequency);
    let expected = rows * pooled.frequency * exp(observed - unexplained(observed));
    let frequency = posterior_mean(|log, factor| positive_rows * log + expected * (1.0 - factor));
    if positive_rows == 0.0 {
        return [frequency, 1.0];
    }
    let gap = unexplained(segment.mean_log - pooled.mean_log);
    let variance =
        pooled.variance_log / positive_rows + prior::SHAPE_DEVIATION * prior::SHAPE_DEVIATION;
    [frequency, posterior_mean(|log, _| log * (gap - log / 2.0) / variance)]
}

/// The posterior mean of a factor. The closure takes a factor's logarithm and the factor, and gives
/// its log likelihood against that of 1.
fn posterior_mean(log_likelihood_ratio: impl Fn(f64, f64) -> f64) -> f64 {
    let rungs: [(f64, f64); 2 * RUNGS] = std::array::from_fn(|at| {
        let log = LN_2 / 2.0 * (at as f64 - RUNGS as f64 + f64::from(at >= RUNGS));
        // Prior odds in proportion to f below 1, and to 1 / f² above, have the mean 1.
        (exp(log), log_likelihood_ratio(log, exp(log)) + log.min(-2.0 * log))
    });
    let best = rungs.iter().fold(0.0, |best, rung| rung.1.max(best));
    let (mut sum, mut shares) = (exp(-best), exp(-best));
    for (factor, log_odds) in rungs {
        let share = prior::FACTOR_ODDS * exp(log_odds - best);
        (sum, shares) = (sum + share * factor, shares + share);
    }
    sum / shares
}
