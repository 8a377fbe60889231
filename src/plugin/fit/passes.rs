//! The fit in passes, for Python to drive. Plans and reports are bytes, so that they can travel.

use std::collections::BTreeSet;

use polars::prelude::*;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::options::FitRequest;
use super::pooled::Parents;
use super::record::{Record, Template, calibrator_column};
use crate::calibration::Error;
use crate::calibration::fit::binary::BinarySummary;
use crate::calibration::fit::prune::groups::{self, Planner};
use crate::calibration::fit::prune::{Bucket, Counts, Plan, WeightedBucket};
use crate::calibration::kinds::binary;
use crate::calibration::rows::Rows;
use crate::calibration::weights::rounded;
use crate::calibration::width::Width;
use crate::plugin::input::keys::{Keys, UNKNOWN};
use crate::plugin::input::nested::fields_of;
use crate::plugin::input::roles::{Role, Roles};
use crate::plugin::input::sample::{self, Inputs};
use crate::plugin::input::{labels, names, scores};
use crate::plugin::{pack, threads, unpack};

/// All that a counter needs to know of a pass.
#[derive(Serialize, Deserialize)]
struct Pass {
    event: Option<String>,
    roles: Roles,
    descending: bool,
    plans: Vec<Plan>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "B: Bucket")]
struct PassReport<B> {
    found: groups::GroupTallies<B>,
    non_events: BTreeSet<String>,
}

/// Counts batches of rows in one pass.
pub trait PassCounter: Send + Sync {
    fn count(&mut self, inputs: &[Series], keys: Vec<Series>) -> PolarsResult<()>;
    /// Adds the report of another counter.
    fn absorb(&mut self, report: &[u8]) -> PolarsResult<()>;
    fn report(&mut self) -> PolarsResult<Vec<u8>>;
}

/// `keys` has a row for each group of the pass.
pub fn counter(pass: &[u8], keys: &[Series]) -> PolarsResult<Box<dyn PassCounter>> {
    let pass: Pass = unpack(pass)?;
    let (keys, _) = Keys::new(keys, pass.plans.len())?;
    Ok(match pass.roles.has_weight_or_count() {
        true => Box::new(BatchCounter::<WeightedBucket>::new(pass, keys)),
        false => Box::new(BatchCounter::<Counts>::new(pass, keys)),
    })
}

struct BatchCounter<B> {
    counter: groups::GroupCounter<B>,
    groups: usize,
    keys: Keys,
    event: Option<String>,
    roles: Roles,
    descending: bool,
    non_events: BTreeSet<String>,
}

impl<B: Bucket> BatchCounter<B> {
    fn new(Pass { event, roles, descending, plans }: Pass, keys: Keys) -> Self {
        let (groups, counter) =
            (plans.len(), threads::install(|| groups::GroupCounter::new(plans)));
        Self { counter, groups, keys, event, roles, descending, non_events: BTreeSet::new() }
    }

    fn count_by_key(&mut self, rows: Rows, keys: &[Series]) -> PolarsResult<()> {
        let groups = self
            .keys
            .finder(keys.to_vec())
            .map_or(Ok(Vec::new()), |keys| keys.find(&(0..rows.len())))?;
        if groups.contains(&UNKNOWN) {
            return Err(Error::DataChanged.into());
        }
        let mut offsets = vec![0; self.groups + 2];
        groups.iter().for_each(|&group| offsets[group as usize + 2] += 1);
        (1..offsets.len()).for_each(|at| offsets[at] += offsets[at - 1]);
        let mut order = vec![0; rows.len()];
        for (row, &group) in groups.iter().enumerate() {
            order[offsets[group as usize + 1]] = row;
            offsets[group as usize + 1] += 1;
        }
        let scores: Vec<f64> = order.iter().map(|&row| rows.scores[row]).collect();
        let events: Vec<bool> = order.iter().map(|&row| rows.events[row]).collect();
        let weights = rows.weights.take(order.iter().copied());
        let rows = Rows { scores: &scores, events: &events, weights: weights.view() };
        threads::install(|| self.counter.count(rows, &offsets[..=self.groups]));
        Ok(())
    }
}

impl<B: Bucket> PassCounter for BatchCounter<B> {
    fn count(&mut self, inputs: &[Series], mut keys: Vec<Series>) -> PolarsResult<()> {
        let inputs = self.roles.of(inputs);
        let sample = Inputs::of_rows(&inputs)?.sample("score");
        let mut sample = sample.map_err(sample::in_batch(inputs.score().len()))?;
        // The score that it would tie with may be in any other batch.
        if scores::loses_digits(&sample.columns[0], &sample.floats[0])? {
            polars_bail!(
                ComputeError: "score {:?} has values with more digits than Float64, and a fit in \
                passes cannot tell apart those that tie from those that only round alike; subtract \
                an offset, or cast it to Float64", inputs.score().name()
            );
        }
        let labels = labels::binary_part(&sample.label, self.event.as_deref())?;
        self.non_events.extend(labels.non_event);
        check_labels(inputs.label().name(), self.event.as_deref(), &self.non_events)?;

        if self.descending {
            sample.negate();
        }
        let rows = sample.rows(&labels.events, sample.all());
        if keys.is_empty() {
            threads::install(|| self.counter.count(rows, &[0, rows.len()]));
            return Ok(());
        }
        if let Some(kept) = &sample.kept {
            keys = keys.iter().map(|key| key.filter(kept)).collect::<PolarsResult<_>>()?;
        }
        self.count_by_key(rows, &keys)
    }

    fn absorb(&mut self, report: &[u8]) -> PolarsResult<()> {
        let PassReport { found, non_events } = unpack(report)?;
        self.non_events.extend(non_events);
        threads::install(|| self.counter.absorb(found));
        Ok(())
    }

    fn report(&mut self) -> PolarsResult<Vec<u8>> {
        pack(&PassReport { found: self.counter.report(), non_events: self.non_events.clone() })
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

/// Plans each pass from the report of the one before.
pub trait PassPlanner: Send + Sync {
    fn start(&mut self, groups: usize);
    /// What the counters need, unless the fit is done.
    fn next_pass(&self) -> PolarsResult<Option<Vec<u8>>>;
    fn advance(&mut self, report: &[u8]) -> PolarsResult<()>;
    /// `keys` has a row for each group, by which a message names it. So has `parent_keys`, which
    /// lists the values of `pooled_by` in each.
    fn calibrators(&mut self, keys: &[Series], parent_keys: &[Series]) -> PolarsResult<Series>;
}

/// `inputs` are columns without rows, for their dtypes.
pub fn fit(inputs: &[Series], options: FitRequest) -> PolarsResult<Box<dyn PassPlanner>> {
    Ok(match options.roles.has_weight_or_count() {
        true => Box::new(Passes::<WeightedBucket>::new(&fields_of(inputs), options)?),
        false => Box::new(Passes::<Counts>::new(&fields_of(inputs), options)?),
    })
}

struct Passes<B: Bucket> {
    planner: Planner<B>,
    options: FitRequest,
    template: Template,
    parents: Option<Arc<Parents>>,
    width: Width,
    label: PlSmallStr,
    non_events: BTreeSet<String>,
}

impl<B: Bucket> Passes<B> {
    fn new(inputs: &[Field], options: FitRequest) -> PolarsResult<Self> {
        let (template, parents) = options.prepare(inputs)?;
        let inputs = options.roles.of(inputs);
        let (width, label) = (scores::width("score", inputs.score())?, inputs.label().name.clone());
        Ok(Self {
            planner: Planner::new(0, false),
            template,
            parents,
            options,
            width,
            label,
            non_events: BTreeSet::new(),
        })
    }
}

impl<B: Bucket> PassPlanner for Passes<B> {
    fn start(&mut self, groups: usize) {
        self.planner = Planner::new(groups, self.options.roles.has(Role::Weight));
    }

    fn next_pass(&self) -> PolarsResult<Option<Vec<u8>>> {
        let FitRequest { event, roles, fit, .. } = &self.options;
        let (event, roles) = (event.clone(), roles.clone());
        let pass = |plans| pack(&Pass { event, roles, descending: fit.descending, plans });
        self.planner.plans().map(pass).transpose()
    }

    fn advance(&mut self, report: &[u8]) -> PolarsResult<()> {
        let PassReport { found, non_events } = unpack(report)?;
        check_labels(&self.label, self.options.event.as_deref(), &non_events)?;
        self.non_events = non_events;
        Ok(threads::install(|| self.planner.advance(found))?)
    }

    fn calibrators(&mut self, keys: &[Series], parent_keys: &[Series]) -> PolarsResult<Series> {
        let summaries = std::mem::take(&mut self.planner.summaries);
        if summaries.iter().flatten().all(|summary| summary.label_totals.sums[1].count == 0) {
            labels::check_absent_event(
                &self.label,
                self.options.event.as_deref(),
                self.non_events.first(),
            )?;
        }
        let options =
            self.options.of_groups(self.parents.as_deref(), parent_keys, summaries.len())?;
        let record = |(group, summary): (usize, Option<BinarySummary>)| {
            let rows = |summary: &BinarySummary| {
                rounded(summary.label_totals.sums.iter().map(|sums| sums.count).sum())
            };
            let summary = summary.filter(|summary| rows(summary) >= self.options.min_samples);
            let Some((summary, options)) = summary.zip(options(group)) else { return Ok(None) };
            let widths = vec![self.width.fitted_on(&summary.scores.ends())];
            let fitted = binary::fit(summary, &options).map_err(|error| match keys {
                [] => PolarsError::from(error),
                _ => {
                    polars_err!(ComputeError: "for the key {}, {error}", names::of_key(keys, group))
                }
            })?;
            fitted.map(|fitted| Record::new(fitted, &self.template, &options, widths)).transpose()
        };
        let records: PolarsResult<Vec<_>> =
            threads::install(|| summaries.into_par_iter().enumerate().map(record).collect());
        calibrator_column("calibrator", &self.template.signature, &records?)
    }
}
