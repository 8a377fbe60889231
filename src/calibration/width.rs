//! The precision of scores.

use super::float::first_where;

/// The precision of a score column. A score only ties with one of the same precision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    /// Whole numbers. A calibrator has this width only if Float32 holds all its scores exactly.
    Integer = 0,
    Half = 16,
    Single = 32,
    Double = 64,
}

impl Width {
    pub const ALL: [Self; 4] = [Self::Integer, Self::Half, Self::Single, Self::Double];

    /// The width that a calibrator records for `scores` of this width.
    pub fn fitted_on(self, scores: &[f64]) -> Self {
        match self {
            Self::Integer if scores.iter().any(|score| score.abs() > f64::from(1 << 24)) => {
                Self::Double
            }
            _ => self,
        }
    }

    /// Whether scores of `width` must be rounded before they meet a calibrator of this width.
    pub fn rounds(self, width: Self) -> bool {
        matches!(self, Self::Half | Self::Single) && self != width
    }

    /// Whether scores of `width` have lost digits that a calibrator of this width tells apart.
    pub fn refuses(self, width: Self) -> bool {
        match (self, width) {
            // Float16 holds whole numbers only up to 2,048.
            (Self::Integer, Self::Half) => true,
            _ => width != Self::Integer && width < self,
        }
    }

    pub fn name(self) -> String {
        if self == Self::Integer { "integer".into() } else { format!("Float{}", self as u8) }
    }

    /// The least Float64 that rounds to `edge` or more.
    pub fn threshold(self, edge: f64) -> f64 {
        if self.round(edge) >= edge && self.round(edge.next_down()) < edge {
            return edge;
        }
        let reaches = |score| self.round(score) >= edge;
        first_where(f64::NEG_INFINITY, f64::INFINITY, reaches).unwrap_or(f64::INFINITY)
    }

    /// The least finite score of this width that reaches `edge`, if there is one.
    pub fn first_from(self, edge: f64) -> Option<f64> {
        Some(self.round(self.threshold(edge.max(f64::MIN))) + 0.0).filter(|first| first.is_finite())
    }

    pub fn round(self, score: f64) -> f64 {
        match self {
            // This rounds through Float32, as `from_f64` does on x86-64 but not on every CPU.
            Self::Half => half::f16::from_f32(score as f32).to_f64(),
            Self::Single => f64::from(score as f32),
            Self::Integer | Self::Double => score,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calibration::testing::config;

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn a_threshold_parts_the_scores_that_reach_an_edge(
            edge in prop_oneof![any::<f64>(), -2.0..2.0],
        ) {
            for width in Width::ALL {
                let threshold = width.threshold(edge);
                prop_assert!(width.round(threshold) >= edge);
                prop_assert!(width.round(threshold.next_down()) < edge);
            }
        }
    }

    #[test]
    fn first_scores_are_finite_and_of_the_width() {
        assert_eq!(Width::Double.first_from(f64::NEG_INFINITY), Some(f64::MIN));
        assert_eq!(Width::Single.first_from(f64::NEG_INFINITY), Some(f32::MIN.into()));
        assert_eq!(Width::Single.first_from(0.25f64.next_up()), Some(0.25f32.next_up().into()));
        assert_eq!(Width::Half.first_from(2048.5), Some(2050.0));
        assert_eq!(Width::Half.first_from(65505.0), None);
    }
}
