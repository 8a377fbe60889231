//! The fit in passes, for Python to drive. Plans and reports are bytes, so that they can travel.

use std::collections::BTreeSet;

use polars::prelude::*;
use pyo3::prelude::*;
use pyo3_polars::PySeries;
use serde::{Deserialize, Serialize};

use crate::calibration::Error;
use crate::calibration::fit::passes::{self, Budget, Fitted, Plan, Progress, Tally};
use crate::calibration::kinds::calibrator::{Kind, Map, Width};
use crate::plugin::THREAD_POOL;
use crate::plugin::fit::expression::{Record, calibrator_column};
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::keys::{Keys, UNKNOWN};
use crate::plugin::input::labels;
use crate::plugin::input::nested::fields_of;
use crate::plugin::input::sample::{self, Inputs};
use crate::plugin::input::scores;
use crate::plugin::pack;
use crate::plugin::to_python;
use crate::plugin::unpack;

#[derive(Serialize, Deserialize)]
struct Report {
    tally: Tally,
    non_events: BTreeSet<String>,
}

fn unwrapped(columns: Vec<PySeries>) -> Vec<Series> {
    columns.into_iter().map(|column| column.0).collect()
}

/// Counts batches of rows under one plan.
#[pyclass]
pub struct Counter {
    counter: passes::Counter,
    keys: Keys,
    event: Option<String>,
    non_events: BTreeSet<String>,
}

#[pymethods]
impl Counter {
    /// `keys` has a row for each group of the plan.
    #[new]
    fn new(plan: &[u8], keys: Vec<PySeries>, event: Option<String>) -> PyResult<Self> {
        let counter = passes::Counter::new(unpack(plan).map_err(to_python)?).map_err(to_python)?;
        let keys = unwrapped(keys);
        let (keys, _) =
            Keys::new(&keys, keys.first().map_or(1, |key| key.len())).map_err(to_python)?;
        Ok(Self { counter, keys, event, non_events: BTreeSet::new() })
    }

    /// `inputs` are the score, the label and the weight if there is one.
    fn count(&mut self, py: Python, inputs: Vec<PySeries>, keys: Vec<PySeries>) -> PyResult<()> {
        py.detach(|| self.count_batch(&unwrapped(inputs), unwrapped(keys))).map_err(to_python)
    }

    /// Hands over what was counted. The counter is of no use afterwards.
    fn report(&mut self) -> PyResult<Vec<u8>> {
        let (tally, non_events) =
            (std::mem::take(&mut self.counter.tally), self.non_events.clone());
        pack(&Report { tally, non_events }).map_err(to_python)
    }
}

impl Counter {
    fn count_batch(&mut self, inputs: &[Series], mut keys: Vec<Series>) -> PolarsResult<()> {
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

#[pyfunction]
pub fn merge_reports(first: &[u8], second: &[u8]) -> PyResult<Vec<u8>> {
    let merge = || {
        let (mut first, second): (Report, Report) = (unpack(first)?, unpack(second)?);
        first.tally.merge(second.tally);
        first.non_events.extend(second.non_events);
        pack(&first)
    };
    merge().map_err(to_python)
}

/// Plans each pass from the report of the one before.
#[pyclass]
pub struct Fit {
    fit: passes::Fit,
    #[pyo3(get)]
    plan: Vec<u8>,
    width: Width,
    label: String,
    event: Option<String>,
    min_samples: usize,
}

#[pymethods]
impl Fit {
    /// `inputs` are columns without rows, for their dtypes.
    #[new]
    fn new(inputs: Vec<PySeries>, event: Option<String>, min_samples: usize) -> PyResult<Self> {
        let start = || {
            let fields = fields_of(&unwrapped(inputs));
            sample::check_dtypes("score", &[], &fields[1..], event.as_deref())?;
            let (width, label) = (scores::width("score", &fields[0])?, fields[1].name.to_string());
            let fit = passes::Fit::new(fields.len() > 2, Budget::default());
            PolarsResult::Ok(Self { fit, plan: Vec::new(), width, label, event, min_samples })
        };
        start().map_err(to_python)
    }

    fn start(&mut self, groups: usize) -> PyResult<()> {
        self.plan = pack(&Plan::first(groups)).map_err(to_python)?;
        Ok(())
    }

    /// Gives the calibrators, or nothing if `plan` now asks for another pass.
    fn advance(&mut self, py: Python, report: &[u8]) -> PyResult<Option<PySeries>> {
        let calibrators = py.detach(|| THREAD_POOL.install(|| self.take_report(report)));
        Ok(calibrators.map_err(to_python)?.map(PySeries))
    }
}

impl Fit {
    fn take_report(&mut self, report: &[u8]) -> PolarsResult<Option<Series>> {
        let Report { tally, non_events } = unpack(report)?;
        check_labels(&self.label, self.event.as_deref(), &non_events)?;
        let record = |Fitted { rows, events, ends, bounds }| {
            let record = || {
                Record::new(
                    Map::Binary(bounds),
                    &[],
                    &[self.width.fitted_on(&ends)],
                    vec![rows, events],
                    Vec::new(),
                )
            };
            (rows >= self.min_samples).then(record).transpose()
        };
        match self.fit.advance(tally)? {
            Progress::Next(plan) => {
                self.plan = pack(&plan)?;
                Ok(None)
            }
            Progress::Done(fitted) => {
                let records: Vec<_> =
                    fitted.into_iter().map(record).collect::<PolarsResult<_>>()?;
                calibrator_column("calibrator", &Signature::plain(Kind::Binary), &records).map(Some)
            }
        }
    }
}
