//! The models of a frame or column of calibrators, and which of them each row gets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use polars::prelude::*;

use super::cache::Cache;
use super::options::PredictorOptions;
use crate::calibration::kinds::Payload;
use crate::calibration::predict::{Merge, Model, Predictor, Style};
use crate::calibration::width::Width;
use crate::plugin::input::keys::Keys;

/// By the hashes of the payload and of the options, the merger, and the number of folds.
static PREDICTORS: LazyLock<Cache<(u64, u64, Merge, usize), Predictor>> = LazyLock::new(Cache::new);

const NO_MODEL: usize = usize::MAX;

pub struct ModelSet {
    /// Sorted; empty without folds.
    pub folds: Vec<String>,
    /// For each fold and score column, the widths that its calibrators have.
    pub widths: Vec<BTreeSet<Width>>,
    predictors: Vec<Arc<Predictor>>,
    /// Where the model of each key of a frame, or of each row of a column, starts.
    pub starts: Vec<usize>,
    pub keys: Option<Keys>,
    /// Where the first model of each style starts.
    styles: BTreeMap<Style, usize>,
}

impl ModelSet {
    pub fn new(folds: Vec<String>, options: &PredictorOptions) -> Self {
        let columns = folds.len().max(1) * options.signature.classes.len().max(1);
        let widths = vec![BTreeSet::new(); columns];
        Self {
            folds,
            widths,
            predictors: Vec::new(),
            starts: Vec::new(),
            keys: None,
            styles: BTreeMap::new(),
        }
    }

    /// Adds a model from a payload for each fold, and gives its start, unless a payload is missing.
    pub fn add(
        &mut self,
        payloads: &[Option<&[u8]>],
        options: &PredictorOptions,
        id: u64,
    ) -> PolarsResult<usize> {
        let start = self.predictors.len();
        let opened: Vec<Payload> = payloads
            .iter()
            .flatten()
            .map(|bytes| Payload::verify(bytes))
            .collect::<Result<_, _>>()?;
        if opened.len() < payloads.len() {
            return Ok(NO_MODEL);
        }
        let has_guides = opened.iter().all(|payload| payload.has_guides);
        let merge = options.merge.unwrap_or(Merge::default_for(options.signature.kind, has_guides));
        for payload in &opened {
            let build =
                || Ok(Predictor::new(options.signature.open(payload)?, merge, opened.len()));
            let key = (payload.checksum, id, merge, opened.len());
            self.predictors.push(PREDICTORS.get_or_build(key, build, Predictor::size)?);
        }
        let style = self.predictors[start].style;
        polars_ensure!(
            self.predictors[start..].iter().all(|fold| fold.style == style),
            ComputeError: "only some folds were fitted with `logits=True`; fit them all the same way"
        );
        self.styles.entry(style).or_insert(start);
        let widths = self.predictors[start..].iter().flat_map(|predictor| &predictor.widths);
        self.widths.iter_mut().zip(widths).for_each(|(seen, &width)| _ = seen.insert(width));
        Ok(start)
    }

    /// Roughly the bytes that it occupies.
    pub fn size(&self) -> usize {
        let predictors: usize = self.predictors.iter().map(|predictor| predictor.size()).sum();
        predictors + 64 * self.starts.len() + 512
    }

    fn model(&self, entry: usize) -> &Model {
        let predictors = self.starts.get(entry).and_then(|&start| self.predictors.get(start..));
        predictors
            .and_then(|predictors| predictors.get(..self.folds.len().max(1)))
            .unwrap_or_default()
    }

    /// One of its models for each style.
    pub fn examples(&self) -> impl Iterator<Item = (Style, &Model)> {
        let model = |start: usize| &self.predictors[start..][..self.folds.len().max(1)];
        self.styles.iter().map(move |(&style, &start)| (style, model(start)))
    }

    /// The model of each of the rows, or just one if it is the same for them all. A row that
    /// has none gets an empty one.
    pub fn models(&self, keys: &[Series], rows: &Range<usize>) -> PolarsResult<Vec<&Model>> {
        Ok(match &self.keys {
            Some(known) if !known.is_empty() => known
                .find(keys, rows.len())?
                .into_iter()
                .map(|key| self.model(key as usize))
                .collect(),
            _ if self.starts.len() <= 1 => vec![self.model(0)],
            _ if self.starts[rows.clone()]
                .iter()
                .all(|&start| start == self.starts[rows.start]) =>
            {
                vec![self.model(rows.start)]
            }
            _ => rows.clone().map(|row| self.model(row)).collect(),
        })
    }
}
