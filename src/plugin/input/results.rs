//! Columns that hold what `predict` returned.

use polars::prelude::*;

use super::{names, scores};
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
    /// Fields that were added to a result are passed over. Beside classes, that holds for those that
    /// are no numbers, or that are not among the `classes`.
    pub fn of(result: &Field, classes: Option<&[String]>) -> PolarsResult<Self> {
        let fields = match &result.dtype {
            DataType::Struct(fields) => fields,
            dtype if dtype.is_nested() || classes.is_some() => {
                return scores::class_fields(result, classes).map(Self::Multiclass);
            }
            _ => return Ok(Self::Plain),
        };
        let has = |name: &&str| fields.iter().any(|field| field.name == name);
        match kinds::ALL.iter().find(|kind| classes.is_none() && kind.result.iter().all(has)) {
            Some(kind) if kind.shape == Shape::Outcome => Ok(Self::Regression),
            Some(_) => Ok(Self::Binary),
            None => {
                let is_class = |field: &&Field| match classes {
                    Some(classes) => classes.iter().any(|class| field.name == class),
                    None => field.dtype.is_numeric() || field.dtype.is_null(),
                };
                let own: Vec<Field> = fields.iter().filter(is_class).cloned().collect();
                classes
                    .map(|classes| names::positions("classes", &names::of_fields(&own), classes))
                    .transpose()?;
                scores::class_fields(&Field::new(result.name.clone(), DataType::Struct(own)), None)
                    .map(Self::Multiclass)
            }
        }
    }
}
