//! The mode of a posterior, by limited-memory BFGS on parameters scaled to a curvature of about 1.
//!
//! The two-loop recursion (Nocedal, 1980) gives each direction, and backtracking its length.

use crate::calibration::float::{dot, log};
use crate::calibration::interrupt::Interrupt;

const MAX_ITERATIONS: usize = 40;
/// The least gain for each parameter. Costs are log likelihoods, so a smaller one means nothing.
const LEAST_GAIN: f64 = 5e-4;

fn plus(a: &[f64], factor: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

/// A parameter with its prior.
#[derive(Clone, Copy)]
pub struct Parameter {
    pub start: f64,
    pub centre: f64,
    pub deviation: f64,
    /// Whether the prior is Student's t, with the curvature of the normal one at its centre.
    pub has_heavy_tails: bool,
    /// An estimate of the second derivative of the loss.
    pub curvature: f64,
}

impl Parameter {
    const DEGREES_OF_FREEDOM: f64 = 4.0;

    pub fn normal(centre: f64, deviation: f64, curvature: f64) -> Self {
        Self { start: centre, centre, deviation, has_heavy_tails: false, curvature }
    }

    pub fn heavy_tailed(centre: f64, deviation: f64, curvature: f64) -> Self {
        Self { has_heavy_tails: true, ..Self::normal(centre, deviation, curvature) }
    }

    /// The negative log of the prior, and its slope.
    fn cost(&self, value: f64) -> (f64, f64) {
        let distance = (value - self.centre) / self.deviation;
        if !self.has_heavy_tails {
            return (distance * distance / 2.0, distance / self.deviation);
        }
        let power = Self::DEGREES_OF_FREEDOM + 1.0;
        let base = 1.0 + distance * distance / power;
        (power / 2.0 * log(base), distance / self.deviation / base)
    }
}

/// Finds the mode. `loss` gives the negative log likelihood and its gradient. No step moves a
/// parameter further than `reach`.
pub fn posterior_mode(
    parameters: &[Parameter],
    reach: f64,
    interrupt: Interrupt,
    loss: impl Fn(&[f64]) -> (f64, Vec<f64>),
) -> Vec<f64> {
    let unit = |parameter: &Parameter| {
        (parameter.curvature + 1.0 / (parameter.deviation * parameter.deviation)).sqrt().recip()
    };
    let units = Vec::from_iter(parameters.iter().map(unit));
    let values = |point: &[f64]| {
        Vec::from_iter((0..point.len()).map(|at| parameters[at].start + point[at] * units[at]))
    };
    let reaches = Vec::from_iter(units.iter().map(|unit| reach / unit));
    values(&minimise(&reaches, interrupt, |point| {
        let values = values(point);
        let (mut cost, mut gradient) = loss(&values);
        for (at, slope) in gradient.iter_mut().enumerate() {
            let prior = parameters[at].cost(values[at]);
            (cost, *slope) = (cost + prior.0, (*slope + prior.1) * units[at]);
        }
        (cost, gradient)
    }))
}

/// Starts from zero, and moves no parameter further than its reach at once. `objective` gives the
/// cost and its gradient.
fn minimise(
    reaches: &[f64],
    interrupt: Interrupt,
    objective: impl Fn(&[f64]) -> (f64, Vec<f64>),
) -> Vec<f64> {
    let (mut point, least_gain) = (vec![0.0; reaches.len()], LEAST_GAIN * reaches.len() as f64);
    let (mut cost, mut gradient) = objective(&point);
    // The history has each step, with the change of gradient that it made.
    let mut history: Vec<(Vec<f64>, Vec<f64>)> = Vec::new();
    for _ in (0..MAX_ITERATIONS).take_while(|_| !interrupt.is_requested()) {
        let uphill = solve(&history, gradient.clone());
        let allowed = reaches.iter().zip(&uphill).map(|(reach, step)| reach / step.abs());
        let lengths =
            std::iter::successors(Some(allowed.fold(1.0, f64::min)), |length| Some(length / 3.0));
        let promising =
            lengths.take(30).take_while(|length| length * dot(&uphill, &gradient) > least_gain);
        let mut trials = promising
            .map(|length| plus(&point, -length, &uphill))
            .map(|next| (objective(&next), next));
        let Some(((lower, new), next)) = trials.find(|((trial, _), _)| *trial < cost) else {
            break;
        };

        let (step, change) = (plus(&next, -1.0, &point), plus(&new, -1.0, &gradient));
        if dot(&step, &change) > 0.0 {
            history.push((step, change));
        }
        (point, cost, gradient) = (next, lower, new);
    }
    point
}

/// The gradient times the inverse of the curvature that the history shows.
fn solve(history: &[(Vec<f64>, Vec<f64>)], mut direction: Vec<f64>) -> Vec<f64> {
    let mut factors = Vec::with_capacity(history.len());
    for (step, change) in history.iter().rev() {
        factors.push(dot(step, &direction) / dot(step, change));
        direction = plus(&direction, -factors[factors.len() - 1], change);
    }
    if let Some((step, change)) = history.last() {
        let scale = dot(step, change) / dot(change, change);
        direction.iter_mut().for_each(|value| *value *= scale);
    }
    for ((step, change), factor) in history.iter().zip(factors.into_iter().rev()) {
        direction = plus(&direction, factor - dot(change, &direction) / dot(step, change), step);
    }
    direction
}
