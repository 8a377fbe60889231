//! A linear or logistic model of binned rows, with independent normal priors.
//!
//! Its evidence is Laplace's approximation, `likelihood * prior * (2π)^(N/2) / sqrt(det precision)`
//! at the mode, and its expected rate is `logistic(mean / sqrt(1 + π variance / 8))` (MacKay, 1992,
//! "The evidence framework applied to classification networks").

use std::f64::consts::FRAC_PI_8;

use super::axis::Bin;
use super::priors::Normal;
use crate::calibration::float::{dot, exp, logistic};

const MAX_ITERATIONS: usize = 100;

#[derive(Debug, Clone, Copy)]
pub enum Likelihood {
    Logistic,
    /// Each row has this variance.
    Normal(f64),
}

/// The normal approximation at the mode.
pub struct Posterior<const N: usize> {
    mode: [f64; N],
    /// The Cholesky factor of the precision, with reciprocals on its diagonal.
    factor: [[f64; N]; N],
    /// It omits a constant that all models of one set of bins share.
    pub log_evidence: f64,
}

/// The features of a row, and the part of its prediction that has no coefficient.
pub type Terms<const N: usize> = ([f64; N], f64);

impl<const N: usize> Posterior<N> {
    /// Finds the mode by Newton's method.
    pub fn fit(
        bins: &[Bin],
        terms: &[Terms<N>],
        prior: [Normal; N],
        likelihood: Likelihood,
    ) -> Self {
        let mut fit =
            Self { mode: prior.map(|prior| prior.mean), factor: [[0.0; N]; N], log_evidence: 0.0 };
        for _ in 0..MAX_ITERATIONS {
            let (mut gradient, mut precision) = ([0.0; N], [[0.0; N]; N]);
            for (i, Normal { mean, deviation }) in prior.into_iter().enumerate() {
                precision[i][i] = 1.0 / (deviation * deviation);
                gradient[i] = (mean - fit.mode[i]) * precision[i][i];
            }
            for (bin, terms) in bins.iter().zip(terms) {
                let (residual, curvature) = likelihood.derivatives(bin, fit.mean(terms));
                for (i, feature) in terms.0.iter().enumerate() {
                    gradient[i] += residual * feature;
                    (0..=i).for_each(|j| precision[i][j] += curvature * feature * terms.0[j]);
                }
            }
            fit.factor = cholesky(precision);
            let step = fit.solve_upper(fit.solve_lower(gradient));
            let reach = match likelihood {
                Likelihood::Logistic => {
                    terms.iter().map(|terms| dot(&terms.0, &step).abs()).fold(0.0, f64::max)
                }
                Likelihood::Normal(_) => 0.0,
            };
            // The curvature changes at most e-fold per unit of log odds, so this length descends.
            let length = if reach > 1.0 { libm::log1p(reach) / reach } else { 1.0 };
            fit.mode.iter_mut().zip(step).for_each(|(value, step)| *value += length * step);
            if reach < 0.2 {
                break;
            }
        }

        let negative_log_likelihood: f64 =
            bins.iter().zip(terms).map(|(bin, terms)| likelihood.cost(bin, fit.mean(terms))).sum();
        let (mut prior_penalty, mut determinant_ratio) = (0.0, 1.0);
        for (i, Normal { mean, deviation }) in prior.into_iter().enumerate() {
            let distance = (fit.mode[i] - mean) / deviation;
            prior_penalty += distance * distance / 2.0;
            determinant_ratio *= deviation / fit.factor[i][i];
        }
        Self {
            log_evidence: -negative_log_likelihood - prior_penalty - libm::log(determinant_ratio),
            ..fit
        }
    }

    pub fn mean(&self, (features, offset): &Terms<N>) -> f64 {
        dot(features, &self.mode) + offset
    }

    pub fn variance(&self, (features, _): &Terms<N>) -> f64 {
        let whitened = self.solve_lower(*features);
        dot(&whitened, &whitened)
    }

    fn solve_lower(&self, mut values: [f64; N]) -> [f64; N] {
        for i in 0..N {
            let known: f64 = (0..i).map(|j| self.factor[i][j] * values[j]).sum();
            values[i] = (values[i] - known) * self.factor[i][i];
        }
        values
    }

    fn solve_upper(&self, mut values: [f64; N]) -> [f64; N] {
        for i in (0..N).rev() {
            let known: f64 = (i + 1..N).map(|j| self.factor[j][i] * values[j]).sum();
            values[i] = (values[i] - known) * self.factor[i][i];
        }
        values
    }
}

/// Factors the lower triangle. A singular matrix gives NaN, and so no evidence.
fn cholesky<const N: usize>(mut matrix: [[f64; N]; N]) -> [[f64; N]; N] {
    for i in 0..N {
        for j in 0..=i {
            let rest = matrix[i][j] - (0..j).map(|k| matrix[i][k] * matrix[j][k]).sum::<f64>();
            matrix[i][j] = if i == j { rest.sqrt().recip() } else { rest * matrix[j][j] };
        }
    }
    matrix
}

impl Likelihood {
    /// The negative log likelihood.
    fn cost(self, bin: &Bin, prediction: f64) -> f64 {
        match self {
            Self::Logistic => {
                let softplus = prediction.max(0.0) + libm::log(1.0 + exp(-prediction.abs()));
                bin.weight * softplus - bin.total * prediction
            }
            Self::Normal(variance) => {
                let miss = bin.total / bin.weight - prediction;
                bin.weight * miss * miss / (2.0 * variance)
            }
        }
    }

    /// The slope of the log likelihood, and how fast that falls.
    fn derivatives(self, bin: &Bin, prediction: f64) -> (f64, f64) {
        match self {
            Self::Logistic => {
                let rate = logistic(prediction);
                (bin.total - bin.weight * rate, bin.weight * rate * (1.0 - rate))
            }
            Self::Normal(variance) => {
                ((bin.total - bin.weight * prediction) / variance, bin.weight / variance)
            }
        }
    }

    /// The mean of a prediction of this variance whose expected label is that of `certain`.
    pub fn mean_for(self, certain: f64, variance: f64) -> f64 {
        let Self::Logistic = self else { return certain };
        let stretched = certain.abs() * (1.0 + FRAC_PI_8 * variance).sqrt();
        stretched.min(certain.abs() + variance / 2.0).copysign(certain)
    }

    /// The expected label, given the mean and variance of the prediction.
    #[inline(always)]
    pub fn expectation(self, mean: f64, variance: impl FnOnce() -> f64) -> f64 {
        let Self::Logistic = self else { return mean };
        // MacKay's approximation overstates rare events, whose log odds move by half the variance.
        let variance = variance();
        let shrunk = mean.abs() / (1.0 + FRAC_PI_8 * variance).sqrt();
        logistic(shrunk.max(mean.abs() - variance / 2.0).copysign(mean))
    }
}
