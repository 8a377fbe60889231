//! A binary calibrator for each prefix of the rows.

use polars::prelude::*;
use rayon::prelude::*;

use super::options::FitRequest;
use super::record::{Record, calibrator_column};
use crate::calibration::fit::prune::Growing;
use crate::calibration::kinds::{FitOptions, binary};
use crate::plugin::input::labels;
use crate::plugin::input::nested::fields_of;
use crate::plugin::input::sample::Inputs;
use crate::plugin::{signals, threads};

/// A strong model has a step for nearly every row, so its calibrators are handed over in parts.
const BUDGET: usize = 24 << 20;

/// Fits the rows before each of the rising `ends`, the last of which is their length. It stops
/// early once the calibrators are large.
pub fn fit_growing(
    inputs: &[Series],
    ends: &[usize],
    request: &FitRequest,
) -> PolarsResult<Series> {
    let (template, _) = request.prepare(&fields_of(inputs))?;
    let inputs = request.roles.of(inputs);
    let mut sample = Inputs::of_rows(&inputs)?.cut_at(ends).sample("score")?;
    request.admit(&mut sample, template.signature.kind, inputs.score().name())?;
    let events = labels::binary(&sample.label, request.event.as_deref())?.events;
    let ends: Vec<usize> = sample.groups().map(|period| period.end).collect();
    let records: Vec<Option<Record>> = signals::interruptible(|interrupt| {
        threads::install(|| {
            let growing = Growing::new(sample.rows(&events, sample.all()), &ends);
            let options = FitOptions { interrupt, ..request.fit };
            let fit = |(period, &end): (usize, &usize)| {
                interrupt.check()?;
                let Some(pruned) = growing.prefix(period).filter(|_| end >= request.min_samples)
                else {
                    return Ok(None);
                };
                let record =
                    |fitted| Record::new(fitted, &template, &options, sample.widths(&(0..end)));
                binary::fit(pruned.into(), &options)?.map(record).transpose()
            };
            let (mut records, mut bytes) = (Vec::new(), 0);
            while records.len() < ends.len() && bytes < BUDGET {
                let (start, each) = (records.len(), 2 * rayon::current_num_threads());
                let periods = ends.par_iter().enumerate().skip(start).take(each);
                records.extend(periods.map(fit).collect::<PolarsResult<Vec<_>>>()?);
                bytes += records[start..].iter().flatten().map(Record::size).sum::<usize>();
            }
            Ok(records)
        })
    })?;
    calibrator_column("calibrator", &template.signature, &records)
}
