//! Newton's method for the loss of a line `a + b x`, with steps that are halved until it falls.
//!
//! About the mean of `x`, weighted by curvature, the two coefficients are independent. So a step
//! needs two divisions, and no matrix can be singular.

use super::interrupt::Interrupt;

const MAX_ITERATIONS: usize = 200;
const MAX_HALVINGS: i32 = 60;

/// The loss of one line, with its derivatives about the mean of `x`.
#[derive(Clone, Copy)]
pub struct Trial {
    /// `[a, b]`.
    pub at: [f64; 2],
    pub loss: f64,
    /// The negative gradient.
    descent: [f64; 2],
    /// The curvature for the level, and for the slope beside it.
    pub information: [f64; 2],
    pub mean: f64,
}

impl Trial {
    /// What a row adds to the sums that [`Self::new`] takes.
    #[inline(always)]
    pub fn terms(weight: f64, x: f64, [residual, variance, loss]: [f64; 3]) -> [f64; 6] {
        let (r, h) = (weight * residual, weight * variance);
        [weight * loss, r, r * x, h, h * x, h * x * x]
    }

    /// The `sums` were taken over `x - near`. If that is near the mean, they do not cancel.
    pub fn new(at: [f64; 2], near: f64, sums: [f64; 6]) -> Self {
        let [loss, residual, gradient, curvature, moment, square] = sums;
        let shift = moment / curvature;
        let (descent, information) =
            ([residual, gradient - shift * residual], [curvature, square - shift * moment]);
        Self { at, loss, descent, information, mean: near + shift }
    }
}

pub struct Newton {
    pub fits_slope: bool,
    /// It stops once a step would save less than half this share of the loss.
    pub tolerance: f64,
    /// The most that a step may be, in sizes of the line. Where the loss is flat, a full step may
    /// be longer than any halving could mend.
    pub reach: f64,
    pub interrupt: Interrupt,
}

impl Newton {
    /// Gives the best line, as an error if the search did not settle. `trial` gets a line and a
    /// point near the mean.
    pub fn minimise(
        &self,
        mut best: Trial,
        trial: impl Fn([f64; 2], f64) -> Trial,
    ) -> Result<Trial, Trial> {
        for _ in (0..MAX_ITERATIONS).take_while(|_| !self.interrupt.is_requested()) {
            let Trial { at, loss, descent, information, mean } = best;
            let has_slope = self.fits_slope && information[1] > 0.0;
            let (level, slope) = (
                descent[0] / information[0],
                if has_slope { descent[1] / information[1] } else { 0.0 },
            );
            let (step, gain) =
                ([level - slope * mean, slope], slope * descent[1] + level * descent[0]);
            let moved = |length: f64| [0, 1].map(|which| at[which] + length * step[which]);
            if gain <= self.tolerance * loss {
                // The loss can no longer show progress, but this close a full step is safe.
                return Ok(Trial { at: moved(1.0), ..best });
            }
            let size = |[a, b]: [f64; 2]| a.abs().max(b.abs());
            let longest = (self.reach * (1.0 + size(at)) / size(step)).min(1.0);
            let mut trials = (0..MAX_HALVINGS)
                .take_while(|_| !self.interrupt.is_requested())
                .map(|halvings| trial(moved(longest * 0.5f64.powi(halvings)), mean));
            match trials.find(|trial| trial.loss < loss) {
                Some(better) if better.loss < 1e-24 * loss => return Ok(better),
                Some(better) => best = better,
                None => return if gain.is_finite() { Ok(best) } else { Err(best) },
            }
        }
        Err(best)
    }
}
