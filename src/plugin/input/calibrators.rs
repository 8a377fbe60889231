//! The calibrator's struct dtype, which alone tells its kind and classes.

use polars::prelude::*;

use crate::calibration::kinds::calibrator::Kind;
use crate::calibration::kinds::multiclass::pairs;
use crate::plugin::input::names;
use crate::plugin::input::nested::{float_fields, picks};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Signature {
    pub kind: Kind,
    pub classes: Vec<String>,
}

impl Signature {
    pub fn plain(kind: Kind) -> Self {
        Self { kind, classes: Vec::new() }
    }

    pub fn fields(&self) -> Vec<Field> {
        let count = |name: &str| Field::new(name.into(), DataType::Int64);
        let classes = self.classes.iter().map(|class| count(class)).collect();
        let counts = Field::new("counts".into(), DataType::Struct(classes));
        let own = match self.kind {
            Kind::Binary => vec![count("events")],
            Kind::OneVsOne => vec![counts, count("pairs")],
            Kind::OneVsRest => vec![counts, count("classes")],
            Kind::Regression => [vec![count("m")], float_fields(&["epsilon", "a", "b"])].concat(),
            Kind::Isotonic => vec![count("events"), count("knots")],
            Kind::Platt => [vec![count("events")], float_fields(&["slope", "intercept"])].concat(),
        };
        [vec![count("n")], own, vec![Field::new("payload".into(), DataType::Binary)]].concat()
    }

    /// The fields that say which classes a table is about.
    pub fn table_fields(&self) -> Vec<Field> {
        let names: &[&str] = match self.kind {
            Kind::OneVsOne => &["event", "non_event"],
            Kind::OneVsRest => &["event"],
            _ => &[],
        };
        names.iter().map(|&name| Field::new(name.into(), DataType::String)).collect()
    }

    /// The values of [`Self::table_fields`] for each of `tables`.
    pub fn table_columns(
        &self,
        tables: impl Iterator<Item = usize> + Clone,
    ) -> PolarsResult<Vec<Series>> {
        let classes: Vec<[usize; 2]> = match self.kind {
            Kind::OneVsOne => pairs(self.classes.len()).map(|(i, j)| [j, i]).collect(),
            _ => (0..self.classes.len()).map(|class| [class; 2]).collect(),
        };
        let column = |(role, field): (usize, &Field)| {
            picks(&field.name, &self.classes, tables.clone().map(|table| classes[table][role]))
        };
        self.table_fields().iter().enumerate().map(column).collect()
    }

    pub fn of(calibrator: &Field) -> PolarsResult<Self> {
        let fields = match &calibrator.dtype {
            DataType::Struct(fields) => &fields[..],
            _ => &[],
        };
        let dtype = |name: &str| fields.iter().find(|field| field.name == name).map(Field::dtype);
        let classes = match dtype("counts") {
            Some(DataType::Struct(classes)) => names::of_fields(classes),
            _ => Vec::new(),
        };
        // Binary comes last, as the baselines have all of its fields.
        let kinds =
            Kind::ALL.into_iter().rev().filter(|kind| kind.is_multiclass() == (classes.len() > 1));
        let mut candidates = kinds.map(|kind| Self { kind, classes: classes.clone() });
        let found = candidates
            .find(|candidate| candidate.fields().iter().all(|field| dtype(&field.name).is_some()));
        found.filter(|_| dtype("payload") == Some(&DataType::Binary)).ok_or_else(|| {
            polars_err!(
                SchemaMismatch: "{:?} has dtype {:?}, which is not a calibrator; pass what a fit \
                returned, with all its fields", calibrator.name, calibrator.dtype
            )
        })
    }
}

pub fn payloads(calibrators: &Series) -> PolarsResult<BinaryChunked> {
    Ok(calibrators.struct_()?.field_by_name("payload")?.binary()?.clone())
}
