//! A temperature that bends, and that knows what a mask stands for.
//!
//! A score's *depth* is `log(its row's largest / itself)`, and its logit is `-b(min(depth, floor))`,
//! where `b` rises from 0 in straight pieces. A masked score, such as 0 or a logit of -inf, is lifted
//! from the floor by `mask_share (b(floor) - b(its row's greatest unmasked depth)) + mask_lift`.
//! This is the project's own method.

use super::lanes::{fold, update};
use crate::calibration::float::{max, min};

/// The depths at which the pieces start.
const KNOTS: [f64; PIECES] = [0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0];
pub const PIECES: usize = 7;

#[derive(Debug, Clone, Copy)]
pub struct Temperature {
    /// Whether scores are logarithms already.
    pub in_logs: bool,
    /// Greater depths count as this one.
    pub floor: f64,
    /// Depths past this one are masks.
    pub mask_depth: f64,
    /// Of each piece. They are inverse temperatures.
    pub slopes: [f64; PIECES],
    pub mask_share: f64,
    pub mask_lift: f64,
}

impl Temperature {
    /// One that neither bends nor lifts masks.
    pub fn straight(in_logs: bool, floor: f64, slope: f64) -> Self {
        let slopes = [slope; PIECES];
        Self { in_logs, floor, mask_depth: f64::MAX, slopes, mask_share: 0.0, mask_lift: 0.0 }
    }

    /// Turns scores into their depths.
    #[inline(always)]
    pub fn to_depths<const N: usize>(&self, rows: &mut [[f64; N]], log: impl Fn(f64) -> f64) {
        let least = if self.in_logs { f64::NEG_INFINITY } else { 0.0 };
        let tops = fold(rows, least, |top, score| max(score, top));
        match self.in_logs {
            true => update(
                rows,
                tops,
                #[inline(always)]
                |score, top| if score == top { 0.0 } else { top - score },
            ),
            false => update(
                rows,
                tops,
                #[inline(always)]
                |score, top| {
                    let depth = -log(max(score / top, 0.0));
                    if score == top { 0.0 } else { depth }
                },
            ),
        }
    }

    /// Turns depths into logits.
    #[inline(always)]
    pub fn to_logits<const N: usize>(&self, rows: &mut [[f64; N]]) {
        let (this, bends) = (*self, self.bends());
        let (mut lifts, lowest) = (self.deepest(rows), bent(bends, self.floor));
        for lift in &mut lifts {
            *lift = this.mask_share * (lowest - bent(bends, *lift)) + this.mask_lift;
        }
        update(
            rows,
            lifts,
            #[inline(always)]
            move |depth, lift| this.if_masked(depth, lift) - bent(bends, min(depth, this.floor)),
        );
    }

    /// Adds the gradient of a loss by each of the `bends`, by `mask_share` and by `mask_lift`, from
    /// its gradient by the logits.
    #[inline(always)]
    pub fn add_gradient<const N: usize>(
        &self,
        depths: &[[f64; N]],
        by_logit: &[[f64; N]],
        gradient: &mut [[f64; N]; PIECES + 2],
    ) {
        let (this, mut sums, mut masked) = (*self, *gradient, [0.0; N]);
        for (depths, by_logit) in depths.iter().zip(by_logit) {
            for (sums, knot) in sums.iter_mut().zip(KNOTS) {
                for row in 0..N {
                    sums[row] -= by_logit[row] * hinge(knot, min(depths[row], this.floor));
                }
            }
            for row in 0..N {
                masked[row] += this.if_masked(depths[row], by_logit[row]);
            }
        }
        let deepest = self.deepest(depths);
        for (piece, (knot, bend)) in KNOTS.into_iter().zip(self.bends()).enumerate() {
            for row in 0..N {
                let room = masked[row] * (hinge(knot, this.floor) - hinge(knot, deepest[row]));
                sums[piece][row] += this.mask_share * room;
                sums[PIECES][row] += bend * room;
            }
        }
        for row in 0..N {
            sums[PIECES + 1][row] += masked[row];
        }
        *gradient = sums;
    }

    /// By how much the slope changes at each knot.
    #[inline(always)]
    pub fn bends(&self) -> [f64; PIECES] {
        let mut bends = self.slopes;
        (1..PIECES).for_each(|piece| bends[piece] -= self.slopes[piece - 1]);
        bends
    }

    /// The `value` if the depth is a mask's, and else 0.
    #[inline(always)]
    fn if_masked(&self, depth: f64, value: f64) -> f64 {
        if depth <= self.mask_depth { 0.0 } else { value }
    }

    /// Each row's greatest depth that is no mask, up to the floor.
    #[inline(always)]
    fn deepest<const N: usize>(&self, depths: &[[f64; N]]) -> [f64; N] {
        let Self { floor, mask_depth, .. } = *self;
        fold(
            depths,
            0.0,
            #[inline(always)]
            move |deepest, depth| {
                max(if depth <= mask_depth { min(depth, floor) } else { 0.0 }, deepest)
            },
        )
    }
}

#[inline(always)]
fn hinge(knot: f64, depth: f64) -> f64 {
    max(depth - knot, 0.0)
}

#[inline(always)]
fn bent(bends: [f64; PIECES], depth: f64) -> f64 {
    let mut sum = bends[0] * depth;
    for piece in 1..PIECES {
        sum += bends[piece] * hinge(KNOTS[piece], depth);
    }
    sum
}
