//! The calibrators that segments lean on, and which of them each group gets.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use polars::prelude::*;

use super::record::Template;
use crate::calibration::Error;
use crate::calibration::kinds::{Calibrator, Payload, Provenance, ScoreMap};
use crate::calibration::predict::cache::{CACHE, CacheKey};
use crate::plugin::input::frames::{FrameBytes, FrameColumns, FrameIndex};
use crate::plugin::input::keys::{self, Keys, UNKNOWN};
use crate::plugin::input::names;
use crate::plugin::input::nested::flatten;

pub struct Parents {
    keys: Keys,
    key_fields: Vec<Field>,
    /// The parent of each key.
    maps: Vec<Option<Box<dyn ScoreMap>>>,
}

impl Parents {
    /// Checks that they suit a fit of this `template`, whose rows have these `keys`.
    pub fn open(frame: FrameBytes, template: &Template, keys: &[Field]) -> PolarsResult<Arc<Self>> {
        let options = FixedState::default().hash_one(template);
        let parents = CACHE
            .get_or_build(CacheKey::Pooled { token: frame.token(), options }, || {
                Self::read(&frame.read()?, template).map(|read| (read, frame.0.len()))
            })?;
        keys.iter()
            .zip(&parents.key_fields)
            .try_for_each(|(key, known)| keys::check_match(key, known))?;
        Ok(parents)
    }

    fn read(frame: &Series, template: &Template) -> PolarsResult<Self> {
        let open = |payload: &[u8]| parent(Payload::new(payload)?.decode()?, template);
        let FrameIndex { keys, rows, payloads, .. } = FrameIndex::new(frame, false, "pooled_by")?;
        let maps =
            rows.into_iter().map(|row| row.and_then(|row| payloads.get(row)).map(open).transpose());
        let key_fields = FrameColumns::of(frame.struct_()?.struct_fields(), false).keys.to_vec();
        Ok(Self { keys, key_fields, maps: maps.collect::<PolarsResult<_>>()? })
    }

    /// The parent of each group, unless it is missing or null. `keys` are imploded columns.
    pub fn of_groups(
        &self,
        keys: &[Series],
        groups: usize,
    ) -> PolarsResult<Vec<Option<&dyn ScoreMap>>> {
        let flat: Vec<_> = keys.iter().map(flatten).collect::<PolarsResult<_>>()?;
        let columns: Vec<Series> = flat.iter().map(|flat| flat.values.clone()).collect();
        let Some(finder) = self.keys.finder(columns.clone()) else {
            return Ok(vec![self.map(0); groups]);
        };
        let found = finder.find(&(0..columns[0].len()))?;
        let parent = |ends: &[usize]| {
            let numbers = &found[ends[0]..ends[1]];
            let Some(&first) = numbers.first() else { return Ok(None) };
            // Keys that `pooled` lacks all have one number, so their values must be compared.
            if first == UNKNOWN || numbers.iter().any(|&key| key != first) {
                let rows = Vec::from_iter(
                    columns.iter().map(|all| all.slice(ends[0] as i64, numbers.len())),
                );
                if let Some(other) =
                    Keys::new(&rows, numbers.len())?.1.iter().position(|&key| key > 0)
                {
                    polars_bail!(
                        ComputeError: "a group has both {} and {}, but may have only one parent; \
                        group by the columns of `pooled_by` too",
                        names::of_key(&rows, 0), names::of_key(&rows, other)
                    );
                }
            }
            Ok(self.map(first))
        };
        flat[0].offsets.windows(2).map(parent).collect()
    }

    fn map(&self, key: u32) -> Option<&dyn ScoreMap> {
        self.maps.get(key as usize)?.as_deref()
    }
}

/// The map of a `pooled` calibrator, if it was fitted as the segments are.
fn parent(pooled: Calibrator, template: &Template) -> PolarsResult<Box<dyn ScoreMap>> {
    let signature = &template.signature;
    polars_ensure!(
        pooled.kind == signature.kind,
        SchemaMismatch: "the fit is {}, but `pooled` is {}; fit both the same way",
        signature.kind.name, pooled.kind.name
    );
    let pooled = pooled.with_classes(&signature.classes);
    let pooled = pooled.ok_or(Error::BadParent("has other classes"))?;
    pooled.map.guide().ok_or(Error::BadParent("has format 1, which holds no guide"))?;
    if pooled.descending != template.descending {
        return Err(Error::BadParent("differs in `descending`").into());
    }
    if let Some(Provenance { event, weighted, .. }) = &pooled.provenance {
        if let Some((theirs, ours)) = event.as_ref().zip(template.event.as_ref()) {
            polars_ensure!(
                theirs == ours,
                ComputeError: "`pooled` has the event {theirs:?}, but this fit has {ours:?}; pass \
                the same label and `event` to both"
            );
        }
        let (with, without) =
            if *weighted { ("`pooled`", "this fit") } else { ("this fit", "`pooled`") };
        polars_ensure!(
            *weighted == template.weighted,
            ComputeError: "{with} has a `weight`, but {without} has none; pass the same `weight` to \
            both, or `weight=pl.lit(1)` where the rows really weigh the same"
        );
    }
    Ok(pooled.map)
}
