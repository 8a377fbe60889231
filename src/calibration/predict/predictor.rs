//! A calibrator made ready for lookups. It is rebuilt from the payload and never stored.

use super::merge::{Merge, odds_factor};
use crate::calibration::fit::steps::Bounds;
use crate::calibration::kinds::{Calibrator, Map};
use crate::calibration::lookup::Index;
use crate::calibration::width::Width;

/// What a table gives for a score.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub lower: f64,
    pub upper: f64,
    /// The merged value, or its [`odds_factor`] for a fold under log loss.
    pub value: f64,
}

#[derive(Debug)]
pub(super) struct Table {
    pub index: Index,
    /// One for each rank, the last of them for NaN.
    pub entries: Box<[Entry]>,
}

impl Table {
    fn new(bounds: &Bounds, value: impl Fn(f64, f64) -> f64) -> Self {
        let spans = bounds.lower.0.len() + bounds.upper.0.len();
        let (mut edges, mut entries) = (Vec::with_capacity(spans + 8), Vec::with_capacity(spans));
        for span in bounds.spans() {
            if !entries.is_empty() {
                edges.push(span.from);
            }
            entries.push(Entry {
                lower: span.lower,
                upper: span.upper,
                value: value(span.lower, span.upper),
            });
        }
        entries.push(Entry { lower: f64::NAN, upper: f64::NAN, value: f64::NAN });
        Self { index: Index::new(edges), entries: entries.into() }
    }
}

#[derive(Debug)]
enum Rule {
    Table(Table),
    Tables(Box<[Table]>),
    Curve(Box<dyn Map>),
}

#[derive(Debug)]
pub struct Predictor {
    rule: Rule,
    pub widths: Box<[Width]>,
}

impl Predictor {
    pub fn new(calibrator: Calibrator, merge: Merge, folds: usize) -> Self {
        let range = calibrator.map.range();
        let table = |bounds: &Bounds| match merge {
            Merge::Log if folds > 1 => {
                Table::new(bounds, |lower, upper| odds_factor(lower, upper, folds))
            }
            _ => Table::new(bounds, |lower, upper| merge.point(lower, upper, range)),
        };
        let rule = match calibrator.map.tables() {
            [] => Rule::Curve(calibrator.map),
            [bounds] => Rule::Table(table(bounds)),
            tables => Rule::Tables(tables.iter().map(table).collect()),
        };
        Self { rule, widths: calibrator.widths.into() }
    }

    #[inline]
    pub(super) fn tables(&self) -> &[Table] {
        match &self.rule {
            Rule::Table(table) => std::slice::from_ref(table),
            Rule::Tables(tables) => tables,
            Rule::Curve(_) => &[],
        }
    }

    /// The probability under a baseline, which has a curve in place of tables.
    pub(super) fn curve_at(&self, score: f64) -> f64 {
        match &self.rule {
            Rule::Curve(curve) => curve.at(score),
            Rule::Table(_) | Rule::Tables(_) => f64::NAN,
        }
    }

    /// Roughly the bytes that it occupies.
    pub fn size(&self) -> usize {
        let table = |t: &Table| size_of::<Table>() + t.index.heap_size() + size_of_val(&*t.entries);
        let knots = match &self.rule {
            Rule::Curve(curve) => curve.steps().iter().map(|steps| size_of_val(&**steps)).sum(),
            _ => 0,
        };
        size_of::<Self>() + knots + self.tables().iter().map(table).sum::<usize>()
    }
}
