//! What a fit produces and a payload holds.

use crate::calibration::fit::steps::Bounds;
use crate::calibration::kinds::isotonic::Isotonic;
use crate::calibration::kinds::multiclass::{pair_position, pairs};
use crate::calibration::kinds::platt::Platt;
use crate::calibration::kinds::regression::Regression;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Binary = 1,
    OneVsOne = 2,
    OneVsRest = 3,
    Regression = 4,
    Isotonic = 5,
    Platt = 6,
}

impl Kind {
    pub const ALL: [Self; 6] = [
        Self::Binary,
        Self::OneVsOne,
        Self::OneVsRest,
        Self::Regression,
        Self::Isotonic,
        Self::Platt,
    ];

    pub fn is_multiclass(self) -> bool {
        matches!(self, Self::OneVsOne | Self::OneVsRest)
    }

    /// How many pairs of bounds a calibrator of this kind has.
    pub fn tables(self, classes: usize) -> usize {
        match self {
            Self::Binary | Self::Regression => 1,
            Self::OneVsOne => classes * classes.saturating_sub(1) / 2,
            Self::OneVsRest => classes,
            Self::Isotonic | Self::Platt => 0,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::OneVsOne => "one-vs-one",
            Self::OneVsRest => "one-vs-rest",
            Self::Regression => "regression",
            Self::Isotonic => "isotonic",
            Self::Platt => "Platt",
        }
    }
}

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
        width != Self::Integer && width < self
    }

    pub fn round(self, score: f64) -> f64 {
        match self {
            Self::Half => half::f16::from_f64(score).to_f64(),
            Self::Single => f64::from(score as f32),
            Self::Integer | Self::Double => score,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Map {
    Binary(Bounds),
    OneVsOne(Vec<Bounds>),
    OneVsRest(Vec<Bounds>),
    Regression(Regression),
    Isotonic(Isotonic),
    Platt(Platt),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Calibrator {
    /// Empty unless the map is multiclass.
    pub classes: Vec<String>,
    /// One for each score column.
    pub widths: Vec<Width>,
    pub map: Map,
}

impl Map {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Binary(_) => Kind::Binary,
            Self::OneVsOne(_) => Kind::OneVsOne,
            Self::OneVsRest(_) => Kind::OneVsRest,
            Self::Regression(_) => Kind::Regression,
            Self::Isotonic(_) => Kind::Isotonic,
            Self::Platt(_) => Kind::Platt,
        }
    }

    pub fn tables(&self) -> &[Bounds] {
        match self {
            Self::Binary(bounds) | Self::Regression(Regression { bounds, .. }) => {
                std::slice::from_ref(bounds)
            }
            Self::OneVsOne(tables) | Self::OneVsRest(tables) => tables,
            Self::Isotonic(_) | Self::Platt(_) => &[],
        }
    }

    /// The range of the bounds.
    pub fn range(&self) -> (f64, f64) {
        match self {
            Self::Regression(regression) => (regression.a, regression.b),
            _ => (0.0, 1.0),
        }
    }
}

impl Calibrator {
    /// The same calibrator with its classes in the given order, if it has exactly those.
    pub fn with_classes(self, classes: &[String]) -> Option<Self> {
        if self.classes == classes {
            return Some(self);
        }
        let position = |class| self.classes.iter().position(|own| own == class);
        let old: Vec<usize> = classes.iter().map(position).collect::<Option<_>>()?;
        let map = match &self.map {
            _ if old.len() != self.classes.len() => return None,
            Map::OneVsRest(tables) => {
                Map::OneVsRest(old.iter().map(|&i| tables[i].clone()).collect())
            }
            Map::OneVsOne(tables) => {
                let table = |(i, j): (usize, usize)| match (old[i], old[j]) {
                    (i, j) if i < j => tables[pair_position(old.len(), i, j)].clone(),
                    (i, j) => tables[pair_position(old.len(), j, i)].complement(),
                };
                Map::OneVsOne(pairs(old.len()).map(table).collect())
            }
            _ => return None,
        };
        let widths = old.iter().map(|&i| self.widths[i]).collect();
        Some(Self { classes: classes.to_vec(), widths, map })
    }
}
