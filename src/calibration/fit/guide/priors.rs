//! Everything that the guides believe before they see a row.
//!
//! The values are round numbers, judged by held-out loss on public data sets with 100 to 3,000
//! calibration rows, and by simulated totals of rare events and skewed amounts. Each says which of
//! the two it answers to. `tests/test_pinned_fits.py` notices when one changes.

/// A normal prior.
#[derive(Debug, Clone, Copy)]
pub struct Normal {
    pub mean: f64,
    pub deviation: f64,
}

impl Normal {
    pub const fn around_zero(deviation: f64) -> Self {
        Self { mean: 0.0, deviation }
    }
}

/// One model of a ladder: `parent + level + slope * (parent - its mean)`.
#[derive(Debug, Clone, Copy)]
pub struct Rung {
    /// The standard deviations of the two coefficients.
    pub level: f64,
    pub slope: f64,
    /// The model's prior odds against a straight line.
    pub prior_odds: f64,
}

const fn rung(level: f64, slope: f64, prior_odds: f64) -> Rung {
    Rung { level, slope, prior_odds }
}

/// Binary labels. Levels are in log odds.
pub mod events {
    use super::{Normal, Rung, rung};

    /// The ladder near "the model is already right". By loss: with 100 rows, a good model must be
    /// left alone.
    pub const NEAR_SCORES: [Rung; 2] = [rung(0.15, 0.08, 1.0), rung(1.0, 0.4, 1.0)];
    /// The ladder near the pooled guide. By totals, the first rungs keep identical segments
    /// together. By loss, the last lets a segment with 50 times the events be heard.
    pub const NEAR_POOLED: [Rung; 5] = [
        rung(0.03, 0.02, 8.0),
        rung(0.1, 0.05, 4.0),
        rung(0.3, 0.1, 2.0),
        rung(0.8, 0.2, 1.0),
        rung(2.0, 0.4, 0.25),
    ];
    /// The level of every line. It is vague: two deviations reach a rate of 1 in 400.
    pub const LEVEL: Normal = Normal::around_zero(3.0);
    /// The slope for each standard deviation of the scores. By loss; the mean is an AUC near 0.8.
    pub const SLOPE: Normal = Normal { mean: 1.2, deviation: 1.5 };
    /// A line through log odds that count logarithmically beyond about `DAMPED_FROM`. By loss, on
    /// models that grow overconfident in the tails, such as naive Bayes.
    pub const DAMPED_SLOPE: Normal = Normal { mean: 0.9, deviation: 0.7 };
    pub const DAMPED_FROM: f64 = 1.5;
    pub const DAMPED_ODDS: f64 = 2.0;
    /// For each bent line, the deviation of its rise over an eighth of the rows. By loss.
    pub const BENDS: [f64; 2] = [0.3, 1.0];
    /// By loss, fewer effective rows cannot tell a shape of their own from chance.
    pub const ROWS_FOR_LINES: f64 = 200.0;
    /// How many of a segment's rows the pooled ratio of the labels' weights is worth. By totals
    /// under uneven weights, where one light event would otherwise count for too much.
    pub const POOLED_WEIGHT_ROWS: f64 = 10.0;
}

/// Numeric outcomes. Levels are in deviations of the noise, and bends in deviations of the outcome.
/// For amounts both are in means, if those are less.
pub mod outcomes {
    use super::{Rung, rung};

    /// The ladder near the scores. By loss, as for events.
    pub const NEAR_SCORES: [Rung; 2] = [rung(0.05, 0.05, 1.0), rung(0.3, 0.2, 1.0)];
    /// The ladder for events, whose log odds have a noise of at least 2. By totals of skewed
    /// amounts, the first rung is narrower.
    pub const NEAR_POOLED: [Rung; 5] = [
        rung(0.005, 0.02, 8.0),
        rung(0.05, 0.05, 4.0),
        rung(0.15, 0.1, 2.0),
        rung(0.4, 0.2, 1.0),
        rung(1.0, 0.4, 0.25),
    ];
    pub const BENDS: [f64; 2] = [0.1, 0.4];
    /// This equals the limit for events. With fewer rows, the widened bounds are too far apart to
    /// move the guide.
    pub const ROWS_FOR_BOUNDS: f64 = 200.0;
    /// The rows that a segment needs for lines, by loss. An outcome tells more than an event, so it
    /// takes fewer rows.
    pub const ROWS_FOR_LINES: f64 = 30.0;

    /// This many rows with a positive outcome halve what a segment borrows of the pooled
    /// noise and range. By totals.
    pub const BORROWING_ROWS: f64 = 100.0;

    /// Each multiple of this skew, past the first, widens the bounds by one gap. By totals of the
    /// highest scores. Outcomes with an exponential tail stay below it.
    pub const SKEW: f64 = 30.0;
    /// The least variance of an amount, over that at the mean.
    pub const LEAST_VARIANCE: f64 = 0.25;
    /// The powers ¼, ½, ¾, 1 and 1½ of a score, which serve a tariff that is too steep or too flat.
    pub fn powers(score: f64) -> [f64; 5] {
        let (root, fourth_root) = (score.sqrt(), score.sqrt().sqrt());
        [fourth_root, root, root * fourth_root, score, score * root]
    }
    /// The deviations of the level and the slope around each power.
    pub const POWER_DEVIATIONS: [f64; 2] = [1.0, 0.1];
    pub const POWER_ODDS: f64 = 0.3;

    /// The prior odds that a segment's frequency, or its severity, is f times the pooled one are
    /// this times f below 1, and this over f² above. By totals of claims in segments of 300 rows.
    pub const FACTOR_ODDS: f64 = 0.03;
    /// How far the mean log of a segment's outcomes may differ through their shape alone. It only
    /// keeps very many rows from making a small difference certain.
    pub const SHAPE_DEVIATION: f64 = 0.1;
    /// With fewer positive outcomes, the pooled frequency and severity are too vague to use.
    pub const POSITIVE_ROWS: f64 = 20.0;
}

/// Several classes. All by loss.
pub mod classes {
    /// The standard deviations of the guide's parameters.
    pub struct Deviations {
        /// The deviations of the temperature's first piece, and of its change from each piece to
        /// the next.
        pub log_slope: f64,
        pub bend: f64,
        pub mask_share: f64,
        pub mask_lift: f64,
        /// Its prior has heavy tails, since a model may have been trained on rebalanced classes.
        pub bias: f64,
        pub own_factor: f64,
        /// This is divided by the number of classes.
        pub other_factors: f64,
    }

    pub const NEAR_SCORES: Deviations = Deviations {
        log_slope: 1.0,
        bend: 0.3,
        mask_share: 0.5,
        mask_lift: 2.0,
        bias: 0.2,
        own_factor: 0.12,
        other_factors: 0.4,
    };
    pub const NEAR_POOLED: Deviations = Deviations {
        log_slope: 0.1,
        bend: 0.1,
        mask_share: 0.05,
        mask_lift: 0.2,
        bias: 0.15,
        own_factor: 0.03,
        other_factors: 0.05,
    };
    /// The deviations that a segment's biases may have, with their prior odds.
    pub const SEGMENT_BIASES: [(f64, f64); 4] = [(0.03, 8.0), (0.1, 4.0), (0.3, 0.5), (0.8, 0.1)];
    /// The gaps that widen each table's bounds. Only the bounds can mend a guide of the wrong
    /// shape, which a segment inherits too, so its own are not much wider.
    pub const GAPS: f64 = 1.0;
    pub const SEGMENT_GAPS: f64 = 1.5;
    /// From this many rows on, and up to this many classes, every class corrects every other.
    pub const MATRIX_ROWS: f64 = 500.0;
    pub const MATRIX_CLASSES: usize = 32;
}
