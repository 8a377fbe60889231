//! The precision of scores.

/// The precision of a score column. A score only ties with one of the same precision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    /// Whole numbers. As a calibrator's width, small enough to mean the same as Float32.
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

    pub fn round(self, score: f64) -> f64 {
        match self {
            Self::Half => half::f16::from_f64(score).to_f64(),
            Self::Single => f64::from(score as f32),
            Self::Integer | Self::Double => score,
        }
    }
}
