//! Which model serves a row: that of the first level which has one for the row's key.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use polars::prelude::*;

use super::predictor_set::{PredictorSet, differs};
use crate::calibration::predict::{FoldPredictors, Style};
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::keys::{Finder, Key};
use crate::plugin::input::names;

/// The calibrators, or one fallback.
pub struct KeyedSet {
    pub models: Arc<PredictorSet>,
    /// The positions among all keys of those that it has.
    pub keys: Vec<usize>,
}

pub struct Resolved {
    pub levels: Vec<KeyedSet>,
}

impl Resolved {
    /// Refuses a fallback that takes other scores, or has another event or coverage, than the levels before it.
    pub fn new(levels: Vec<KeyedSet>) -> PolarsResult<Self> {
        let mut filled =
            levels.iter().map(|level| &level.models.score_forms).filter(|own| !own.is_empty());
        if let Some(first) = filled.next()
            && let Some(&other) = filled.flatten().find(|form| !first.contains(*form))
            && let Some(option) = first.iter().find_map(|&form| differs(form, other))
        {
            polars_bail!(
                ComputeError: "the calibrator and `fallback` differ in `{option}`, but get the same \
                scores; fit both the same way"
            );
        }
        let mut targets =
            levels.iter().map(|level| &level.models.targets).filter(|all| !all.is_empty());
        if let Some(first) = targets.next()
            && let Some(other) = targets.flatten().find(|target| !first.contains(*target))
            && let Some(target) = first.first()
        {
            polars_bail!(
                ComputeError: "`fallback` has `{other}`, but the calibrators have `{target}`; fit both \
                the same way"
            );
        }
        Ok(Self { levels })
    }

    pub fn sets(&self) -> impl Iterator<Item = &PredictorSet> {
        self.levels.iter().map(|level| &*level.models)
    }

    /// One model for each style.
    pub fn examples(&self) -> BTreeMap<Style, &FoldPredictors> {
        self.sets().flat_map(PredictorSet::examples).collect()
    }

    /// Prepares to find rows with these key columns, at each level.
    pub fn finders(&self, keys: &[Series]) -> Vec<Option<Finder<'_>>> {
        let own = |level: &KeyedSet| level.keys.iter().map(|&at| keys[at].clone()).collect();
        self.levels.iter().map(|level| level.models.keys.as_ref()?.finder(own(level))).collect()
    }

    /// The model of each row, or just one for all. A row that has none gets an empty one.
    pub fn models(
        &self,
        finders: &[Option<Finder>],
        rows: &Range<usize>,
    ) -> PolarsResult<Vec<&FoldPredictors>> {
        let mut models = self.levels[0].models.models(finders[0].as_ref(), rows)?;
        for (set, finder) in self.sets().zip(finders).skip(1) {
            if !lacks_model(&models) {
                break;
            }
            let fallbacks = set.models(finder.as_ref(), rows)?;
            models.resize(models.len().max(fallbacks.len()), models[0]);
            let pairs = models.iter_mut().zip(fallbacks.iter().cycle());
            pairs.filter(|(model, _)| model.is_empty()).for_each(|(model, &next)| *model = next);
        }
        Ok(models)
    }

    /// The model of each key of the first level and then that of all other keys, if there are at
    /// most so many and no fallback has keys of its own.
    pub fn by_key(&self, finders: &[Option<Finder>], most: usize) -> Option<Vec<&FoldPredictors>> {
        let (first, mut fallbacks) = (&self.levels[0].models, self.sets().zip(finders).skip(1));
        let is_plain = fallbacks.all(|(set, finder)| finder.is_none() && set.places.len() <= 1);
        (is_plain && finders[0].is_some() && first.places.len() <= most).then(|| {
            let model = |key: usize| {
                let mut each = self.sets().zip([key].into_iter().chain(std::iter::repeat(0)));
                each.find_map(|(set, at)| Some(set.model_of()(at)).filter(|own| !own.is_empty()))
            };
            (0..=first.places.len()).map(|key| model(key).unwrap_or_default()).collect()
        })
    }

    /// The same for one row, from the value of each key.
    pub fn model(&self, key: &[Key]) -> Option<&FoldPredictors> {
        let mut each =
            self.levels.iter().map(|own| own.models.model(own.keys.iter().map(|&at| key[at])));
        each.find(|model| !model.is_empty())
    }
}

/// Without stopping early, so that it vectorises.
pub fn lacks_model(models: &[&FoldPredictors]) -> bool {
    models.iter().fold(false, |any, model| any | model.is_empty())
}

/// What the dtypes alone tell.
pub fn check_fallback(main: &Signature, fallback: &Signature) -> PolarsResult<()> {
    polars_ensure!(
        fallback.kind == main.kind,
        SchemaMismatch: "the calibrator is {}, but `fallback` is {}; fit both the same way",
        main.kind.name, fallback.kind.name
    );
    polars_ensure!(
        names::positions("classes", &main.classes, &fallback.classes).is_ok(),
        SchemaMismatch: "the calibrator has the classes {}, but `fallback` has {}; fit both on the same classes",
        names::quoted(&main.classes), names::quoted(&fallback.classes)
    );
    Ok(())
}
