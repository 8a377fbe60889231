//! The elementwise expression behind `predict` and `predict_cross`.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use pyo3_polars::export::polars_arrow::bitmap::{Bitmap, BitmapBuilder};

use crate::calibration::lookup::{BLOCK, Backend};
use crate::calibration::predict::models::{Model, Models};
use crate::calibration::predict::task::{Task, Unwritten};
use crate::plugin::input::nested::{
    Output, common_len, fields_of, list_of, picks, rows_of, struct_of,
};
use crate::plugin::input::scores::{self, Ragged};
use crate::plugin::predict::frame as parcel;
use crate::plugin::predict::model_set::Library;
use crate::plugin::predict::request::{Options, Request, Source};

/// Rows that are cast, matched to models and written together, while they are in cache.
const PIECE: usize = 1 << 15;
/// Fewer with keys, so that the rows' models do not push the tables out of cache.
const KEYED_PIECE: usize = 1 << 12;
/// The most scores in a piece, however many folds and classes there are.
const PIECE_VALUES: usize = 1 << 18;
/// A streaming morsel is smaller, and Polars already runs one on each thread.
const PARALLEL_ROWS: usize = 1 << 18;
const PARALLEL_LOOKUPS: usize = 1 << 21;

fn predict_field(inputs: &[Field], options: Options) -> PolarsResult<Field> {
    let request = Request::new(inputs, &options)?;
    for source in &request.sources {
        if let Source::Frame { token } = source
            && let Some(library) = Library::peek(*token, &request.recipe)
        {
            request.check(&library)?;
        }
    }
    Ok(Field::new(inputs[0].name.clone(), request.dtype(options.details)))
}

#[polars_expr(output_type_func_with_kwargs=predict_field)]
fn predict(inputs: &[Series], kwargs: Options) -> PolarsResult<Series> {
    let request = Request::new(&fields_of(inputs), &kwargs)?;
    let (name, dtype) = (inputs[0].name(), request.dtype(kwargs.details));
    let (row_inputs, calibrators) = inputs.split_at(1 + kwargs.keys);
    let sources = || request.sources.iter().zip(calibrators);
    let columns = sources().filter(|(source, _)| !matches!(source, Source::Frame { .. }));
    let rows = common_len(row_inputs.iter().chain(columns.map(|(_, column)| column)))?;
    if rows == 0 || calibrators.iter().any(|input| input.is_empty()) {
        return Ok(Series::new_empty(name.clone(), &dtype));
    }

    let load = |(rank, (source, input)): (usize, (&Source, &Series))| {
        let has_fallback = rank + 1 < calibrators.len();
        let recipe = &request.recipe;
        let library = match *source {
            Source::Frame { token } => Library::of_frame(token, || parcel::open(input), recipe)?,
            Source::Column => Arc::new(Library::of_column(input, recipe)?),
            Source::FoldLists(fold, at) => Arc::new(Library::of_fold_lists(
                input,
                (fold, at),
                &request.folds,
                has_fallback,
                recipe,
            )?),
        };
        request.check(&library).map(|()| library)
    };
    let libraries: Vec<_> = sources().enumerate().map(load).collect::<PolarsResult<_>>()?;
    let Some(stand_in) = libraries.iter().find_map(|library| library.any()) else {
        return Ok(Series::full_null(name.clone(), rows, &dtype));
    };
    let task = Task {
        kind: request.recipe.signature.kind,
        merge: request.recipe.merge,
        folds: request.folds.len().max(1),
        columns: request.recipe.signature.classes.len().max(1),
        backend: Backend::current()?,
    };
    Job { request: &request, task, inputs: row_inputs, libraries: &libraries, stand_in }
        .run(rows, kwargs.details)
}

struct Job<'a> {
    request: &'a Request,
    task: Task,
    /// The scores, then the keys.
    inputs: &'a [Series],
    libraries: &'a [Arc<Library>],
    /// Computes the rows that have no model and will be null, so that the kernels need no branch.
    stand_in: &'a Model,
}

impl<'a> Job<'a> {
    fn run(&self, rows: usize, details: bool) -> PolarsResult<Series> {
        let (outputs, lookups) = (self.task.outputs(), self.task.lookups());
        let mut strides = vec![1; outputs];
        if details {
            polars_ensure!(
                rows * lookups < IdxSize::MAX as usize,
                ComputeError: "`details=True` gives {lookups} entries for each of {rows} rows, more \
                than a column holds; ask for the details of fewer rows"
            );
            strides.extend([lookups; 3]);
        }
        let piece = if self.inputs.len() > 1 { KEYED_PIECE } else { PIECE }
            .min(PIECE_VALUES / self.request.columns.len())
            .max(BLOCK);
        let parallel = rows >= PARALLEL_ROWS || rows * lookups >= PARALLEL_LOOKUPS;
        let output = Output { rows, strides: &strides, piece, parallel };
        // SAFETY: `Task::predict` and `Task::details` write all of their columns.
        let (mut columns, validities) =
            unsafe { output.fill(|rows, out| Ok((self.write(&rows, out)?, rows.len()))) }?;

        let named = |(name, values): (&str, Vec<f64>)| {
            Float64Chunked::from_vec(name.into(), values).into_series()
        };
        let entries: Vec<Series> =
            self.request.bounds().into_iter().zip(columns.split_off(outputs)).map(named).collect();
        let mut fields: Vec<Series> =
            self.request.outputs().into_iter().zip(columns).map(named).collect();
        if details {
            fields.push(self.details(entries, rows)?);
        }
        let result =
            StructChunked::from_series(self.inputs[0].name().clone(), rows, fields.iter())?;
        Ok(result.with_outer_validity(concatenate(&validities)).into_series())
    }

    /// Writes one piece, and gives its validity if any row is null.
    fn write(&self, rows: &Range<usize>, out: &mut [Unwritten]) -> PolarsResult<Option<Bitmap>> {
        let mut per_row = self.models(rows)?;
        let mut has_model = None;
        if per_row.iter().any(|model| model.is_empty()) {
            has_model = Some(
                per_row.iter().cycle().take(rows.len()).map(|model| !model.is_empty()).collect(),
            );
            per_row
                .iter_mut()
                .filter(|model| model.is_empty())
                .for_each(|model| *model = self.stand_in);
        }
        let models = match per_row[..] {
            [model] => Models::Shared(model),
            _ => Models::PerRow(&per_row),
        };
        let columns = self.score_columns(rows)?;
        let rounded: Vec<_> = columns
            .iter()
            .enumerate()
            .map(|(at, column)| self.rounded(at, column, models))
            .collect();
        let scores: Vec<&[f64]> = rounded.iter().map(AsRef::as_ref).collect();

        let (out, details) = out.split_at_mut(self.task.outputs());
        self.task.predict(models, &scores, out);
        if !details.is_empty() {
            self.task.details(models, &scores, details);
        }
        Ok(columns
            .iter()
            .filter_map(|column| column.rechunk_validity())
            .chain(has_model)
            .reduce(|a, b| &a & &b))
    }

    /// The model of each row, or just one for all.
    fn models(&self, rows: &Range<usize>) -> PolarsResult<Vec<&'a Model>> {
        let keys: Vec<Series> = self.inputs[1..].iter().map(|key| rows_of(key, rows)).collect();
        let mut models = self.libraries[0].models(&keys, rows)?;
        if let Some(fallback) = self.libraries.get(1)
            && models.iter().any(|model| model.is_empty())
        {
            let fallbacks = fallback.models(&keys, rows)?;
            models.resize(models.len().max(fallbacks.len()), models[0]);
            models
                .iter_mut()
                .zip(fallbacks.iter().cycle())
                .filter(|(model, _)| model.is_empty())
                .for_each(|(model, &fallback)| *model = fallback);
        }
        Ok(models)
    }

    /// The score columns in the order of [`Request::columns`].
    fn score_columns(&self, rows: &Range<usize>) -> PolarsResult<Vec<Float64Chunked>> {
        let scores = rows_of(&self.inputs[0], rows);
        let mut columns = match &self.request.fold_fields[..] {
            [] => vec![scores],
            folds => folds
                .iter()
                .map(|fold| scores.struct_()?.field_by_name(fold))
                .collect::<PolarsResult<_>>()?,
        };
        if self.task.kind.is_multiclass() {
            for (fold, (classes, order)) in
                std::mem::take(&mut columns).iter().zip(&self.request.score_classes)
            {
                let given = scores::class_columns(fold, classes, Ragged::Null)?;
                columns.extend(order.iter().map(|&at| given[at].clone()));
            }
        }
        columns.iter().map(scores::to_floats).collect()
    }

    /// A score column at the width that each row's calibrator was fitted on.
    fn rounded<'c>(&self, at: usize, column: &'c Float64Chunked, models: Models) -> Cow<'c, [f64]> {
        let mut fitted = self.libraries.iter().flat_map(|library| &library.widths[at]);
        if !fitted.any(|fitted| fitted.rounds(self.request.columns[at].1)) {
            return scores::values(column).into();
        }
        let (fold, class) = (at / self.task.columns, at % self.task.columns);
        let round = |(row, &score): (usize, &f64)| models.at(row)[fold].widths[class].round(score);
        scores::values(column).iter().enumerate().map(round).collect()
    }

    fn details(&self, values: Vec<Series>, rows: usize) -> PolarsResult<Series> {
        let lookups = self.task.lookups();
        let tables = lookups / self.task.folds;
        let entries = (0..lookups).cycle().take(rows * lookups);
        let mut fields = Vec::new();
        if self.request.recipe.cross {
            fields.push(picks(
                "fold",
                &self.request.fold_fields,
                entries.clone().map(|entry| entry / tables),
            )?);
        }
        fields.extend(
            self.request.recipe.signature.table_columns(entries.map(|entry| entry % tables))?,
        );
        fields.extend(values);
        list_of("details", &struct_of("", &fields)?, std::iter::repeat_n(lookups, rows))
    }
}

fn concatenate(pieces: &[(Option<Bitmap>, usize)]) -> Option<Bitmap> {
    pieces.iter().find(|(validity, _)| validity.is_some())?;
    let mut all = BitmapBuilder::new();
    for (validity, len) in pieces {
        match validity {
            Some(validity) => all.extend_from_bitmap(validity),
            None => all.extend_constant(*len, true),
        }
    }
    all.into_opt_validity()
}
