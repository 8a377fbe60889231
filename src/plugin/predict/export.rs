//! Resolved calibrators outside a query: for single rows, and as lines for SQL.

use polars::prelude::*;

use super::deployment::{KeyedSet, Resolved, check_fallback};
use super::load;
use super::options::PredictOptions;
use crate::calibration::predict::{FoldPredictors, Line, Predictor, Task};
use crate::calibration::width::Width;
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::frames::FrameBytes;
use crate::plugin::input::keys::{self, Key};
use crate::plugin::input::names;

pub struct Export {
    signature: Signature,
    resolved: Resolved,
}

impl Export {
    /// From the bytes of each source, with the checks of `predict`.
    pub fn new(frames: &[&[u8]], options: &PredictOptions) -> PolarsResult<Self> {
        let read = frames.iter().map(|&bytes| FrameBytes(bytes).read());
        let read: Vec<Series> = read.collect::<PolarsResult<_>>()?;
        let first = read[0].struct_()?.struct_fields();
        let (predictor, skip) = (
            options.predictor(Signature::of(&first[0])?)?,
            1 + usize::from(options.fold.is_some()),
        );

        let mut levels: Vec<KeyedSet> = Vec::new();
        for ((&bytes, frame), source) in frames.iter().zip(&read).zip(&options.sources) {
            let fields = frame.struct_()?.struct_fields();
            check_fallback(&predictor.signature, &Signature::of(&fields[0])?)?;
            for (&at, own) in source.keys.iter().zip(&fields[skip..]) {
                keys::check_match(&first[skip + at], own)?;
            }
            let models = load::frame(FrameBytes(bytes).token(), || Ok(frame.clone()), &predictor)?;
            let main = levels.first().map_or(&models, |level| &level.models);
            names::positions("folds", &main.folds, &models.folds)?;
            levels.push(KeyedSet { models, keys: source.keys.clone() });
        }
        if levels.len() == 1 && !read[0].is_empty() {
            levels[0].models.check_not_null()?;
        }
        Ok(Self { signature: predictor.signature, resolved: Resolved::new(levels)? })
    }

    pub fn folds(&self) -> &[String] {
        &self.resolved.levels[0].models.folds
    }

    /// Gives nothing for a key that has no model.
    pub fn predict(
        &self,
        scores: Vec<f64>,
        widths: &[Width],
        key: &[Key],
    ) -> PolarsResult<Option<Vec<f64>>> {
        let predict = |model| Ok(self.task(model)?.predict_row(model, scores, widths)?);
        self.resolved.model(key).map(predict).transpose()
    }

    /// Every model, in the order that they are tried, with its level and its row in that frame.
    pub fn models(&self) -> impl Iterator<Item = (usize, usize, &FoldPredictors)> {
        self.resolved.sets().enumerate().flat_map(|(level, set)| {
            let (model, rows) = (set.model_of(), set.key_rows.iter().enumerate());
            let each = rows.filter_map(move |(key, &row)| Some((level, row?, model(key))));
            each.filter(|(.., model)| !model.is_empty())
        })
    }

    pub fn task(&self, model: &FoldPredictors) -> PolarsResult<Task> {
        let Signature { kind, classes } = &self.signature;
        Ok(kind.task(model[0].style(), classes.len(), model.len())?)
    }
}

/// A fold's curves with the width of their scores. Each line starts from the least Float64 score
/// that falls on it.
pub fn curves(fold: &Predictor) -> impl Iterator<Item = (Width, Vec<Line>)> {
    fold.widths().iter().cycle().zip(fold.curves()).map(|(&width, mut lines)| {
        lines.iter_mut().for_each(|line| line.span.from = width.threshold(line.span.from));
        (width, lines)
    })
}
