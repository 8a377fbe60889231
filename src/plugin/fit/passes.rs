//! The fit in passes, for Python to drive. Plans and reports are bytes, so that they can travel.

use std::collections::BTreeSet;

use polars::prelude::*;
use serde::{Deserialize, Serialize};

use super::record::{Record, calibrator_column};
use crate::calibration::Error;
use crate::calibration::fit::passes::{self, Budget, Fitted, Plan, Progress, Tally};
use crate::calibration::kinds::binary;
use crate::calibration::width::Width;
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::keys::{Keys, UNKNOWN};
use crate::plugin::input::nested::fields_of;
use crate::plugin::input::sample::{self, Inputs};
use crate::plugin::input::{labels, scores};
use crate::plugin::{THREAD_POOL, pack, unpack};

#[derive(Serialize, Deserialize)]
struct Report {
    tally: Tally,
    non_events: BTreeSet<String>,
}

/// Counts batches of rows under one plan.
pub struct Counter {
    counter: passes::Counter,
    keys: Keys,
    event: Option<String>,
    non_events: BTreeSet<String>,
}

impl Counter {
    /// `keys` has a row for each group of the plan.
    pub fn new(plan: &[u8], keys: &[Series], event: Option<String>) -> PolarsResult<Self> {
        let counter = passes::Counter::new(unpack(plan)?)?;
        let (keys, _) = Keys::new(keys, keys.first().map_or(1, |key| key.len()))?;
        Ok(Self { counter, keys, event, non_events: BTreeSet::new() })
    }

    /// Hands over what was counted. The counter is of no use afterwards.
    pub fn report(&mut self) -> PolarsResult<Vec<u8>> {
        let tally = std::mem::take(&mut self.counter.tally);
        pack(&Report { tally, non_events: self.non_events.clone() })
    }

    /// `inputs` are the score, the label and the weight if there is one.
    pub fn count(&mut self, inputs: &[Series], mut keys: Vec<Series>) -> PolarsResult<()> {
        let sample =
            Inputs::of_rows(inputs)?.sample("score").map_err(sample::in_batch(inputs[0].len()))?;
        // The score that it would tie with may be in any other batch.
        if scores::loses_digits(&sample.columns[0], &sample.floats[0])? {
            polars_bail!(
                ComputeError: "score {:?} has values with more digits than Float64, and a fit in \
                passes cannot tell apart those that tie from those that only round alike; subtract \
                an offset, or cast it to Float64", inputs[0].name()
            );
        }
        let labels = labels::binary(&sample.label, self.event.as_deref())?;
        self.non_events.extend(labels.non_event);
        check_labels(inputs[1].name(), self.event.as_deref(), &self.non_events)?;

        if let Some(kept) = &sample.kept {
            keys = keys.iter().map(|key| key.filter(kept)).collect::<PolarsResult<_>>()?;
        }
        let groups = self.keys.find(&keys, sample.all().len())?;
        if groups.contains(&UNKNOWN) {
            return Err(Error::DataChanged.into());
        }
        self.counter.count(sample.rows(&labels.events, sample.all()), &groups);
        Ok(())
    }
}

fn check_labels(
    name: &str,
    event: Option<&str>,
    non_events: &BTreeSet<String>,
) -> PolarsResult<()> {
    match event {
        Some(event) if non_events.len() > 1 => {
            Err(labels::not_binary(name, event, non_events.iter().cloned().collect()))
        }
        _ => Ok(()),
    }
}

pub fn merge_reports(first: &[u8], second: &[u8]) -> PolarsResult<Vec<u8>> {
    let (mut first, second): (Report, Report) = (unpack(first)?, unpack(second)?);
    first.tally.merge(second.tally);
    first.non_events.extend(second.non_events);
    pack(&first)
}

/// Plans each pass from the report of the one before.
pub struct Fit {
    fit: passes::Fit,
    pub plan: Vec<u8>,
    width: Width,
    label: String,
    event: Option<String>,
    min_samples: usize,
}

impl Fit {
    /// `inputs` are columns without rows, for their dtypes.
    pub fn new(inputs: &[Series], event: Option<String>, min_samples: usize) -> PolarsResult<Self> {
        let fields = fields_of(inputs);
        sample::check_dtypes("score", &[], &fields[1..], event.as_deref())?;
        let (width, label) = (scores::width("score", &fields[0])?, fields[1].name.to_string());
        let fit = passes::Fit::new(fields.len() > 2, Budget::default());
        Ok(Self { fit, plan: Vec::new(), width, label, event, min_samples })
    }

    pub fn start(&mut self, groups: usize) -> PolarsResult<()> {
        self.plan = pack(&Plan::first(groups))?;
        Ok(())
    }

    /// Gives the calibrators, or nothing if `plan` now asks for another pass.
    pub fn advance(&mut self, report: &[u8]) -> PolarsResult<Option<Series>> {
        let Report { tally, non_events } = unpack(report)?;
        check_labels(&self.label, self.event.as_deref(), &non_events)?;
        match THREAD_POOL.install(|| self.fit.advance(tally))? {
            Progress::Next(plan) => {
                self.plan = pack(&plan)?;
                Ok(None)
            }
            Progress::Done(fitted) => self.calibrators(fitted).map(Some),
        }
    }

    fn calibrators(&self, groups: Vec<Fitted>) -> PolarsResult<Series> {
        let signature = Signature::plain(&binary::KIND);
        let record = |Fitted { rows, events, ends, bounds }| {
            let widths = vec![self.width.fitted_on(&ends)];
            let record = || Record::new(binary::fitted(bounds, rows, events), &signature, widths);
            (rows >= self.min_samples).then(record).transpose()
        };
        let records: Vec<_> = groups.into_iter().map(record).collect::<PolarsResult<_>>()?;
        calibrator_column("calibrator", &signature, &records)
    }
}
