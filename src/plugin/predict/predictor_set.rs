//! The models of a frame or column of calibrators, and which of them each row gets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use polars::prelude::*;

use super::options::PredictorOptions;
use super::predictors::{LoadedPredictors, PredictorLoader};
use crate::calibration::kinds::Payload;
use crate::calibration::lookup::prefetch;
use crate::calibration::predict::{FoldPredictors, Predictor, Style};
use crate::calibration::width::Width;
use crate::plugin::input::keys::{Finder, Key, Keys};

/// Where a model starts and ends among the predictors.
type PredictorRange = (u32, u32);
const NO_MODEL: PredictorRange = (0, 0);

pub struct PredictorSet {
    /// Sorted; empty without folds.
    pub folds: Vec<String>,
    /// For each fold and score column, the widths that its calibrators have.
    pub widths: Vec<BTreeSet<Width>>,
    predictors: Arc<Vec<Predictor>>,
    /// For each key of a frame, or each row of a column.
    pub places: Vec<PredictorRange>,
    pub keys: Option<Keys>,
    /// For each key of a frame, the row of its first fold.
    pub key_rows: Vec<Option<usize>>,
    /// Whether its models take logits, and whether they take descending scores.
    pub score_forms: BTreeSet<[bool; 2]>,
    /// Of those models that record theirs, as [`Predictor::target`] gives them.
    pub targets: BTreeSet<String>,
    /// Where the first model of each style starts.
    styles: BTreeMap<Style, usize>,
}

impl PredictorSet {
    pub fn new(folds: Vec<String>, options: &PredictorOptions) -> Self {
        let columns = folds.len().max(1) * options.signature.columns();
        let widths = vec![BTreeSet::new(); columns];
        Self {
            folds,
            widths,
            predictors: Arc::default(),
            places: Vec::new(),
            keys: None,
            key_rows: Vec::new(),
            score_forms: BTreeSet::new(),
            targets: BTreeSet::new(),
            styles: BTreeMap::new(),
        }
    }

    /// Takes its models from a payload for each fold of each, and gives their places. One that
    /// lacks a payload is no model.
    pub fn fill(
        &mut self,
        payloads: &[Option<&[u8]>],
        find: impl FnOnce(&PredictorLoader) -> PolarsResult<LoadedPredictors>,
        options: &PredictorOptions,
    ) -> PolarsResult<Vec<PredictorRange>> {
        let folds = self.folds.len().max(1);
        // Payloads lie far apart, and only their ends are read.
        for bytes in payloads.iter().flatten() {
            prefetch(bytes.as_ptr());
            prefetch(bytes.as_ptr_range().end.wrapping_sub(1));
        }
        let whole = payloads.chunks(folds).filter(|model| !model.contains(&None));
        let opened =
            whole.flatten().flatten().map(|bytes| Payload::new(bytes)).collect::<Result<_, _>>()?;
        let starts;
        (self.predictors, starts) = find(&PredictorLoader { payloads: opened, folds, options })?;

        for &start in &starts {
            let model = &self.predictors[start..start + folds];
            let form = |fold: &Predictor| [fold.style().logits, fold.is_descending()];
            if let Some(option) = model.iter().find_map(|fold| differs(form(fold), form(&model[0])))
            {
                polars_bail!(
                    ComputeError: "only some folds were fitted with `{option}=True`; fit them all the same way"
                );
            }
            self.score_forms.insert(form(&model[0]));
            let mut targets = model.iter().filter_map(Predictor::target);
            if let Some(target) = targets.next() {
                if let Some(other) = targets.find(|&other| other != target) {
                    polars_bail!(
                        ComputeError: "some folds have `{target}`, and others `{other}`; fit them all the same way"
                    );
                }
                if !self.targets.contains(target) {
                    self.targets.insert(target.into());
                }
            }
            self.styles.entry(model[0].style()).or_insert(start);
            let widths = model.iter().flat_map(Predictor::widths);
            self.widths.iter_mut().zip(widths).for_each(|(seen, &width)| _ = seen.insert(width));
        }
        let mut places = starts.into_iter().map(|start| (start as u32, (start + folds) as u32));
        let place =
            |model: &[Option<&[u8]>]| if model.contains(&None) { None } else { places.next() };
        Ok(payloads.chunks(folds).map(place).map(|place| place.unwrap_or(NO_MODEL)).collect())
    }

    /// Roughly the bytes that it occupies.
    pub fn size(&self) -> usize {
        let predictors: usize = self.predictors.iter().map(|predictor| predictor.size()).sum();
        predictors + 64 * self.places.len() + 512
    }

    pub fn check_not_null(&self) -> PolarsResult<()> {
        polars_ensure!(
            !self.styles.is_empty(),
            ComputeError: "every result would be null, since each calibrator is null or lacks a fold. A \
            fit gives null for fewer rows than `min_samples` or its method needs; fit on more \
            rows, or pass a `fallback`"
        );
        Ok(())
    }

    /// The model of one key of a frame, or an empty one.
    pub fn model<'k>(&self, key: impl Iterator<Item = Key<'k>>) -> &FoldPredictors {
        self.model_of()(self.keys.as_ref().map_or(0, |keys| keys.find_one(key) as usize))
    }

    /// From an entry of `places` to its model.
    pub fn model_of<'a>(&'a self) -> impl Fn(usize) -> &'a FoldPredictors {
        let (places, predictors) = (&*self.places, &self.predictors[..]);
        move |entry| {
            let (start, end) = places.get(entry).copied().unwrap_or(NO_MODEL);
            &predictors[start as usize..end as usize]
        }
    }

    /// One of its models for each style.
    pub fn examples(&self) -> impl Iterator<Item = (Style, &FoldPredictors)> {
        let model = |start: usize| &self.predictors[start..][..self.folds.len().max(1)];
        self.styles.iter().map(move |(&style, &start)| (style, model(start)))
    }

    /// The model of each of the rows, or just one if it is the same for them all. A row that
    /// has none gets an empty one.
    pub fn models(
        &self,
        keys: Option<&Finder>,
        rows: &Range<usize>,
    ) -> PolarsResult<Vec<&FoldPredictors>> {
        let model = self.model_of();
        Ok(match keys {
            Some(keys) => match &keys.find(rows)?[..] {
                [first, rest @ ..] if rest.iter().all(|key| key == first) => {
                    vec![model(*first as usize)]
                }
                keys => keys.iter().map(move |&key| model(key as usize)).collect(),
            },
            None if self.places.len() <= 1 => vec![model(0)],
            None if self.places[rows.clone()]
                .iter()
                .all(|&place| place == self.places[rows.start]) =>
            {
                vec![model(rows.start)]
            }
            None => rows.clone().map(model).collect(),
        })
    }
}

/// The option of a fit in which two forms of scores differ.
pub fn differs(a: [bool; 2], b: [bool; 2]) -> Option<&'static str> {
    ["logits", "descending"].into_iter().zip(0..).find(|&(_, at)| a[at] != b[at]).map(|own| own.0)
}
