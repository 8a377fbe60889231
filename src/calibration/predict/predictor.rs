//! A calibrator made ready for lookups. It is rebuilt from the payload and never stored.

use super::corridor::{Corridor, Scale};
use super::estimate::{Entry, path};
use super::merge::{Merge, odds_factor};
use crate::calibration::fit::guide::{Guide, Scaling};
use crate::calibration::fit::steps::{Bounds, Span};
use crate::calibration::kinds::{Calibrator, Line, Map, Shape};
use crate::calibration::lookup::Index;
use crate::calibration::width::Width;

#[derive(Debug)]
pub(super) struct Table<E> {
    pub index: Index,
    /// One for each rank, the last of them for NaN.
    pub entries: Box<[E]>,
}

impl<E: Copy> Table<E> {
    /// From each entry with the score at which it starts.
    fn new(starts: Vec<(f64, E)>, nan: E) -> Self {
        let index = Index::new(&starts[1..].iter().map(|start| start.0).collect::<Vec<_>>());
        Self { index, entries: starts.iter().map(|start| start.1).chain([nan]).collect() }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.index.heap_size() + size_of_val(&*self.entries)
    }
}

/// With a tag of its own, which is quicker to test for each row than a niche.
#[derive(Debug)]
#[repr(u8)]
enum Rule {
    Table(Table<Entry>),
    Tables(Box<[Table<Entry>]>),
    Guided(Box<[Table<Corridor>]>, Scaling),
    Curve(Box<dyn Map>),
}

/// What predictors must share to be applied together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Style {
    pub merge: Merge,
    pub logits: bool,
}

impl Style {
    pub(super) fn scale(self, shape: Shape) -> Scale {
        match shape {
            _ if self.logits => Scale::LogOdds,
            Shape::Pairs => Scale::SignedRatio,
            _ => Scale::Given,
        }
    }
}

#[derive(Debug)]
pub struct Predictor {
    rule: Rule,
    pub style: Style,
    pub widths: Box<[Width]>,
}

impl Predictor {
    pub fn new(
        Calibrator { kind, widths, map, .. }: Calibrator,
        merge: Merge,
        folds: usize,
    ) -> Self {
        let (style, range) = (Style { merge, logits: map.takes_logits() }, map.range());
        // A fold's value under log loss is its factor in the odds.
        let value = |Span { lower, upper, .. }| match merge {
            Merge::Log if folds > 1 => odds_factor(lower, upper, folds),
            _ => merge.point(lower, upper, range),
        };
        let merged = |bounds: &Bounds| {
            let entries = bounds.spans().map(|span| (span.from, Entry::flat(span, value(span))));
            Table::new(entries.collect(), Entry::NAN)
        };
        let smooth = |bounds, guide, limits| {
            Rule::Table(Table::new(path(bounds, guide, range, limits), Entry::NAN))
        };
        let rule = match (map.tables(), map.guide().filter(|_| merge == Merge::Smooth)) {
            ([], _) => Rule::Curve(map),
            ([bounds, ..], Some(Guide::Events(guide))) => {
                smooth(bounds, guide, (f64::MIN_POSITIVE, 1f64.next_down()))
            }
            ([bounds, ..], Some(Guide::Outcomes(guide))) => smooth(bounds, &guide.curve, range),
            (tables, Some(Guide::Classes(scaling))) => {
                let table = |bounds| {
                    Table::new(Corridor::all(bounds, style.scale(kind.shape)), Corridor::NAN)
                };
                Rule::Guided(tables.iter().map(table).collect(), scaling.clone())
            }
            ([bounds], None) => Rule::Table(merged(bounds)),
            (tables, None) => Rule::Tables(tables.iter().map(merged).collect()),
        };
        Self { rule, style, widths: widths.into() }
    }

    #[inline]
    pub(super) fn tables(&self) -> &[Table<Entry>] {
        match &self.rule {
            Rule::Table(table) => std::slice::from_ref(table),
            Rule::Tables(tables) => tables,
            Rule::Guided(..) | Rule::Curve(_) => &[],
        }
    }

    #[inline]
    pub(super) fn corridors(&self) -> &[Table<Corridor>] {
        if let Rule::Guided(tables, _) = &self.rule { tables } else { &[] }
    }

    pub(super) fn scaling(&self) -> Option<&Scaling> {
        if let Rule::Guided(_, scaling) = &self.rule { Some(scaling) } else { None }
    }

    /// The probability under a baseline, which has a curve in place of tables.
    pub(super) fn curve_at(&self, score: f64) -> f64 {
        if let Rule::Curve(curve) = &self.rule { curve.at(score) } else { f64::NAN }
    }

    /// The pieces of a predictor of one score, in order.
    pub fn lines(&self) -> Vec<Line> {
        let Rule::Table(Table { index, entries }) = &self.rule else {
            return if let Rule::Curve(curve) = &self.rule { curve.lines() } else { Vec::new() };
        };
        let line = |(&from, &Entry([lower, upper, intercept, slope]))| Line {
            span: Span { from, lower, upper },
            intercept,
            slope,
            anchor: 0.0,
            is_log_odds: false,
        };
        [f64::NEG_INFINITY].iter().chain(index.edges()).zip(entries).map(line).collect()
    }

    /// Roughly the bytes that it occupies.
    pub fn size(&self) -> usize {
        let knots = match &self.rule {
            Rule::Curve(curve) => curve.steps().iter().map(|steps| size_of_val(&**steps)).sum(),
            _ => 0,
        };
        let tables =
            self.tables().iter().map(Table::size).chain(self.corridors().iter().map(Table::size));
        size_of::<Self>() + knots + tables.sum::<usize>()
    }
}
