//! What a `predict` expression asks for, checked against the dtypes of its inputs.
//!
//! The inputs are the scores, the keys, the calibrators, and the fallback if there is one.

use polars::prelude::*;
use pyo3::prelude::*;
use pyo3_polars::PySeries;
use serde::Deserialize;
use serde_bytes::ByteBuf;

use crate::calibration::kinds::calibrator::{Kind, Width};
use crate::calibration::predict::merge::Merge;
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::keys;
use crate::plugin::input::names;
use crate::plugin::input::nested::{float_fields, inner, list_of_structs};
use crate::plugin::input::scores;
use crate::plugin::pack;
use crate::plugin::predict::frame as parcel;
use crate::plugin::predict::model_set::{Library, Recipe, check_fold_count};
use crate::plugin::to_python;
use crate::plugin::unpack;

#[derive(Deserialize)]
pub struct Options {
    /// The name of the fold field, for cross prediction.
    fold: Option<String>,
    pub keys: usize,
    classes: Option<Vec<String>>,
    loss: Option<Merge>,
    merge: Option<Merge>,
    pub details: bool,
    /// For the calibrators and the fallback: the packed label of a frame, or none for a column.
    labels: Vec<Option<ByteBuf>>,
}

impl Options {
    fn recipe(&self, signature: Signature) -> PolarsResult<Recipe> {
        let kind = signature.kind;
        let is_baseline = matches!(kind, Kind::Isotonic | Kind::Platt);
        let misplaced = [
            ("loss", self.loss.is_some() && (is_baseline || kind == Kind::Regression)),
            ("merge", self.merge.is_some() && kind != Kind::Regression),
            ("classes", self.classes.is_some() && !kind.is_multiclass()),
            ("details", self.details && is_baseline),
        ];
        if let Some((option, _)) = misplaced.iter().find(|option| option.1) {
            let takes = match kind {
                Kind::Regression => "its bounds are merged as `merge` says",
                _ if is_baseline => "it has no bounds to merge",
                _ => "its bounds are merged as `loss` says",
            };
            polars_bail!(
                ComputeError: "`{option}` does not apply to this {} calibrator ({takes}); leave it out",
                kind.name()
            );
        }
        polars_ensure!(
            !(self.details && signature.classes.iter().any(|class| class == "details")),
            ComputeError: "a class is named \"details\", as is the field that `details=True` adds; rename the class"
        );
        let default = if kind == Kind::Regression { Merge::Weighted } else { Merge::Log };
        Ok(Recipe {
            signature,
            merge: self.loss.or(self.merge).unwrap_or(default),
            cross: self.fold.is_some(),
        })
    }
}

/// How an input holds its calibrators.
pub enum Source {
    Frame {
        token: u128,
    },
    Column,
    /// A list of structs in each row, with the positions of the fold and calibrator fields.
    FoldLists(usize, usize),
}

impl Source {
    fn of(
        input: &Field,
        label: Option<&ByteBuf>,
        fold: Option<&str>,
        keys: &[Field],
    ) -> PolarsResult<(Self, Signature)> {
        match (label, fold) {
            (Some(label), _) => {
                let parcel::Label { token, fields } = unpack(label)?;
                let known = &fields[1 + usize::from(fold.is_some())..];
                keys.iter()
                    .zip(known)
                    .try_for_each(|(key, known)| keys::check_match(key, known))?;
                Ok((Self::Frame { token }, Signature::of(&fields[0])?))
            }
            (None, None) => Ok((Self::Column, Signature::of(input)?)),
            (None, Some(fold)) => {
                let fields = match inner(input).dtype {
                    DataType::Struct(fields) if input.dtype.is_list() => fields,
                    _ => Vec::new(),
                };
                let calibrators = fields
                    .iter()
                    .enumerate()
                    .filter_map(|(at, field)| Some((at, Signature::of(field).ok()?)));
                match (
                    fields.iter().position(|field| field.name == fold),
                    &calibrators.collect::<Vec<_>>()[..],
                ) {
                    (Some(fold), [(at, signature)]) => {
                        Ok((Self::FoldLists(fold, *at), signature.clone()))
                    }
                    _ => polars_bail!(
                        SchemaMismatch: "{:?} has dtype {:?}, but the calibrators of all folds are \
                        needed in each row; pass a DataFrame, or a column of \
                        `pl.struct({fold:?}, \"calibrator\").implode()`", input.name, input.dtype
                    ),
                }
            }
        }
    }
}

pub struct Request {
    pub recipe: Recipe,
    /// The calibrators, then the fallback.
    pub sources: Vec<Source>,
    /// The folds in the order that they are merged; empty without folds.
    pub folds: Vec<String>,
    /// The scores' own name for each fold.
    pub fold_fields: Vec<String>,
    /// The classes in the order that the scores have them, and where each of the recipe's is.
    pub score_classes: Vec<(Vec<String>, Vec<usize>)>,
    /// The name and width of each fold's score columns, in the recipe's order of classes.
    pub columns: Vec<(Field, Width)>,
}

impl Request {
    pub fn new(inputs: &[Field], options: &Options) -> PolarsResult<Self> {
        let (keys, calibrators) = inputs[1..].split_at(options.keys);
        let source = |(input, label): (&Field, &Option<ByteBuf>)| {
            Source::of(input, label.as_ref(), options.fold.as_deref(), keys)
        };
        let (sources, signatures): (Vec<_>, Vec<_>) =
            calibrators.iter().zip(&options.labels).map(source).collect::<PolarsResult<_>>()?;
        let recipe = options.recipe(signatures[0].clone())?;
        signatures[1..]
            .iter()
            .try_for_each(|fallback| check_fallback(&recipe.signature, fallback))?;

        let (folds, fields) = if recipe.cross {
            fold_fields(&inputs[0])?
        } else {
            (Vec::new(), inputs[..1].to_vec())
        };
        let fold_fields = if recipe.cross { names::of_fields(&fields) } else { Vec::new() };
        let (mut score_classes, mut columns) = (Vec::new(), Vec::new());
        for field in fields {
            if recipe.signature.kind.is_multiclass() {
                let fields = scores::class_fields(&field, options.classes.as_deref())?;
                let classes = names::of_fields(&fields);
                let order = names::positions("classes", &classes, &recipe.signature.classes)?;
                columns.extend(order.iter().map(|&at| fields[at].clone()));
                score_classes.push((classes, order));
            } else {
                columns.push(field);
            }
        }
        let with_width = |field: Field| scores::width("score", &field).map(|width| (field, width));
        let columns = columns.into_iter().map(with_width).collect::<PolarsResult<_>>()?;
        Ok(Self { recipe, sources, folds, fold_fields, score_classes, columns })
    }

    /// Checks the scores against what only the calibrators' values tell.
    pub fn check(&self, library: &Library) -> PolarsResult<()> {
        names::positions("folds", &self.folds, &library.folds)?;
        for ((field, width), fitted) in self.columns.iter().zip(&library.widths) {
            if let Some(&fitted) = fitted.iter().find(|fitted| fitted.refuses(*width)) {
                let dtype = &field.dtype;
                polars_bail!(
                    SchemaMismatch: "score {:?} has dtype {dtype:?}, but the calibrator was fitted \
                    on Float{} scores, whose ties it would miss; fit on scores of dtype {dtype:?}",
                    field.name, fitted as u8
                );
            }
        }
        Ok(())
    }

    /// The fields of the result, without `details`.
    pub fn outputs(&self) -> Vec<&str> {
        match self.recipe.signature.kind {
            Kind::OneVsOne | Kind::OneVsRest => {
                self.recipe.signature.classes.iter().map(String::as_str).collect()
            }
            Kind::Isotonic | Kind::Platt => vec!["probability"],
            Kind::Binary | Kind::Regression => self.bounds().to_vec(),
        }
    }

    pub fn bounds(&self) -> [&'static str; 3] {
        let is_regression = self.recipe.signature.kind == Kind::Regression;
        ["lower", "upper", if is_regression { "prediction" } else { "probability" }]
    }

    pub fn dtype(&self, details: bool) -> DataType {
        let mut fields = float_fields(&self.outputs());
        if details {
            let fold = self.recipe.cross.then(|| Field::new("fold".into(), DataType::String));
            let entry = fold
                .into_iter()
                .chain(self.recipe.signature.table_fields())
                .chain(float_fields(&self.bounds()));
            fields.push(Field::new("details".into(), list_of_structs(entry.collect())));
        }
        DataType::Struct(fields)
    }
}

fn check_fallback(main: &Signature, fallback: &Signature) -> PolarsResult<()> {
    polars_ensure!(
        fallback.kind == main.kind,
        SchemaMismatch: "the calibrator is {}, but `fallback` is {}; fit both the same way",
        main.kind.name(), fallback.kind.name()
    );
    polars_ensure!(
        names::positions("classes", &main.classes, &fallback.classes).is_ok(),
        SchemaMismatch: "the calibrator has the classes {}, but `fallback` has {}; fit both on the same classes",
        names::quoted(&main.classes), names::quoted(&fallback.classes)
    );
    Ok(())
}

/// The sorted folds of a struct of scores, and the field of each.
fn fold_fields(scores: &Field) -> PolarsResult<(Vec<String>, Vec<Field>)> {
    let DataType::Struct(fields) = &scores.dtype else {
        polars_bail!(
            SchemaMismatch: "{:?} has dtype {:?}, but cross prediction needs the scores of each \
            fold's model; pass a mapping from fold to column, or a struct with a field for each fold",
            scores.name, scores.dtype
        );
    };
    let given: Vec<String> = fields.iter().map(|field| names::fold_name(&field.name)).collect();
    let mut folds = given.clone();
    names::sort(&mut folds);
    folds.dedup();
    check_fold_count(&folds)?;
    let order = names::positions("folds", &given, &folds)?;
    Ok((folds, order.into_iter().map(|at| fields[at].clone()).collect()))
}

/// Checks a frame of calibrators as its expression is built, against the names that the scores
/// are already known to have, and gives its label and parcel.
#[pyfunction]
pub fn wrap_frame(
    py: Python,
    frame: PySeries,
    options: &[u8],
    folds: Option<Vec<String>>,
    classes: Vec<Vec<String>>,
) -> PyResult<(Vec<u8>, Vec<u8>)> {
    let check = || {
        let options: Options = pyo3_polars::derive::_parse_kwargs(options)?;
        let recipe = options.recipe(Signature::of(&frame.0.struct_()?.struct_fields()[0])?)?;
        let (label, parcel) = parcel::wrap(&frame.0)?;
        let library = Library::of_frame(label.token, || Ok(frame.0.clone()), &recipe)?;
        if let Some(folds) = folds {
            let folds: Vec<String> = folds.iter().map(|fold| names::fold_name(fold)).collect();
            names::positions("folds", &folds, &library.folds)?;
        }
        for classes in classes.iter().filter(|_| recipe.signature.kind.is_multiclass()) {
            names::positions("classes", classes, &recipe.signature.classes)?;
        }
        PolarsResult::Ok((pack(&label)?, parcel))
    };
    py.detach(check).map_err(to_python)
}
