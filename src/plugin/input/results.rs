//! Columns that hold what `predict` returned.

use polars::prelude::*;

use super::scores;
use crate::calibration::kinds::{self, Shape};

/// What a column of probabilities or predictions holds, as far as its dtype tells.
pub enum Content {
    Plain,
    /// A result with a `probability` field.
    Binary,
    Regression,
    Multiclass(Vec<Field>),
}

impl Content {
    pub fn of(result: &Field) -> PolarsResult<Self> {
        let DataType::Struct(fields) = &result.dtype else { return Ok(Self::Plain) };
        let values =
            fields.iter().filter(|field| !(field.name == "details" && field.dtype.is_list()));
        let values: Vec<Field> = values.cloned().collect();
        let names: Vec<&str> = values.iter().map(|field| field.name.as_str()).collect();
        Ok(match kinds::ALL.iter().find(|kind| kind.result == names) {
            Some(kind) if kind.shape == Shape::Outcome => Self::Regression,
            Some(_) => Self::Binary,
            None => {
                let scores = Field::new(result.name.clone(), DataType::Struct(values));
                Self::Multiclass(scores::class_fields(&scores, None)?)
            }
        })
    }
}
