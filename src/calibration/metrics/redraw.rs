//! One refit for a band: labels drawn at given rates, and the hull of their running sums.

use std::cmp::Ordering;

use rand::RngExt;
use rand_distr::Binomial;
use rand_pcg::Pcg64Mcg;

use crate::calibration::fit::hull::{Vertex, lower_hull};
use crate::calibration::lookup::Backend;
use crate::calibration::mass::{Mass, Slope};

/// Points between those of the rough hull, above which no point can be on the true one.
const STRIDE: usize = 64;

/// A refit is one random draw of many, so it needs no exact sums.
impl Slope for Mass<f64, f64> {
    fn cmp_slope(self, other: Self) -> Ordering {
        (self.sum * other.weight).partial_cmp(&(other.sum * self.weight)).unwrap_or(Ordering::Equal)
    }

    fn slope(self) -> f64 {
        self.sum / self.weight
    }
}

/// Labels that are drawn independently and weigh the same.
#[derive(Clone, Copy)]
pub struct Draws {
    pub labels: u64,
    pub share: f64,
}

pub struct Redraw<'a> {
    draws: &'a [Draws],
    /// How many draws each point has.
    lengths: &'a [usize],
    rates: Vec<f64>,
    /// The running weight before each point, and after the last.
    weights: Vec<f64>,
    /// Whether each point is one label.
    is_single: bool,
}

impl<'a> Redraw<'a> {
    pub fn new(draws: &'a [Draws], lengths: &'a [usize], rates: Vec<f64>) -> Self {
        let mut weights = Vec::new();
        running(&mut weights, lengths, |at| draws[at].labels as f64 * draws[at].share);
        let is_single = draws.len() == lengths.len() && draws.iter().all(|draw| draw.labels == 1);
        Self { draws, lengths, rates, weights, is_single }
    }

    /// `sums` is room for the running sums of the labels.
    pub fn hull(&self, rng: &mut Pcg64Mcg, sums: &mut Vec<f64>) -> Vec<Vertex<Mass<f64, f64>>> {
        if self.is_single {
            let (mut total, mut rng) = (0.0, rng.clone());
            sums.clear();
            sums.push(total);
            sums.extend(self.draws.iter().zip(&self.rates).map(|(draws, &rate)| {
                total +=
                    f64::from_bits(draws.share.to_bits() * u64::from(rng.random::<f64>() < rate));
                total
            }));
        } else {
            running(sums, self.lengths, |at| self.draws[at].events(self.rates[at], rng));
        }
        let point = |at: usize| Mass { weight: self.weights[at], sum: sums[at] };
        let hull_of = |points: &[usize]| {
            let hull = lower_hull(points.iter().map(|&at| point(at))).into_iter();
            Vec::from_iter(hull.map(|vertex| Vertex { index: points[vertex.index], ..vertex }))
        };
        let last = self.lengths.len();
        let mut near = Vec::new();
        for edge in hull_of(&Vec::from_iter((0..last).step_by(STRIDE).chain([last]))).windows(2) {
            let (from, rise) = (edge[0].total, edge[1].total - edge[0].total);
            Backend::fastest().run(
                #[inline(always)]
                || {
                    for start in (edge[0].index..edge[1].index).step_by(STRIDE) {
                        let part = start..edge[1].index.min(start + STRIDE);
                        let mut low = 0u64;
                        for (bit, (&weight, &sum)) in
                            self.weights[part.clone()].iter().zip(&sums[part]).enumerate()
                        {
                            let is_above =
                                (sum - from.sum) * rise.weight > rise.sum * (weight - from.weight);
                            low |= u64::from(!is_above) << bit;
                        }
                        while low != 0 {
                            near.push(start + low.trailing_zeros() as usize);
                            low &= low - 1;
                        }
                    }
                },
            );
        }
        near.push(last);
        hull_of(&near)
    }
}

/// Writes 0, and then the total after each point of the `term` of each of its draws.
fn running(totals: &mut Vec<f64>, lengths: &[usize], mut term: impl FnMut(usize) -> f64) {
    let (mut total, mut start) = (0.0, 0);
    totals.clear();
    totals.push(total);
    totals.extend(lengths.iter().map(|&length| {
        total += (start..start + length).map(&mut term).fold(0.0, |sum, part| sum + part);
        start += length;
        total
    }));
}

impl Draws {
    /// The weight of those that are events.
    fn events(self, rate: f64, rng: &mut Pcg64Mcg) -> f64 {
        let events = match self.labels {
            1 => u64::from(rng.random::<f64>() < rate),
            labels => rng.sample(Binomial::new(labels, rate).expect("a rate is a probability")),
        };
        events as f64 * self.share
    }
}
