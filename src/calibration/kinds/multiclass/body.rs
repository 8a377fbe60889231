//! What one-vs-one and one-vs-rest have in common.

use crate::calibration::fit::binary::BinarySummary;
use crate::calibration::fit::direction::{self, Subject};
use crate::calibration::fit::guide::{Guide, Scaling};
use crate::calibration::fit::mask;
use crate::calibration::fit::steps::{Bounds, Staircase, Step};
use crate::calibration::kinds::codec::{Reader, Writer, ensure};
use crate::calibration::kinds::{FitOptions, Folds, Meaning, Refusal, Results, Value};
use crate::calibration::predict::Line;
use crate::calibration::predict::steps::{self, StepRow};
use crate::calibration::rows::{ClassRows, Rows};
use crate::calibration::width::Width;
use crate::calibration::{Error, Result};

pub const RESULTS: Results = Results {
    meaning: Meaning::ClassProbabilities,
    fields: &["lower", "upper", "probability"],
    folds: Folds::WidestBounds,
};

pub const ENDLESS_LOGITS: Refusal = Refusal {
    is_bad: |logit| logit == f64::INFINITY,
    what: "infinite",
    fix: "a softmax needs logits below infinity, so clip them",
};

/// The bounds of one pair or class among so many `tables`, which a message calls `name`.
pub fn table(
    rows: Rows,
    options: &FitOptions,
    tables: usize,
    name: &dyn Fn() -> String,
) -> Result<Bounds> {
    options.interrupt.check()?;
    if rows.is_empty() {
        return Ok(Bounds::unknown());
    }
    let summary = BinarySummary::of(rows);
    if options.check_direction {
        direction::check_events(&summary, Subject::Table { tables, name })?;
    }
    Ok(summary.bounds)
}

#[derive(Debug)]
pub struct Body {
    pub tables: Vec<Bounds>,
    /// As [`Map::mask_depth`](crate::calibration::kinds::Map::mask_depth) gives it.
    pub mask_depth: Option<f64>,
    pub scaling: Option<Scaling>,
}

impl Body {
    /// `tables` gets the rows with each masked logit as -inf.
    pub fn fit(
        rows: ClassRows,
        options: &FitOptions,
        tables: impl FnOnce(ClassRows) -> Result<Vec<Bounds>>,
    ) -> Result<Self> {
        let (logits, pooled) = (options.logits, options.pooled);
        if pooled.is_some_and(|pooled| pooled.takes_logits() != logits) {
            return Err(Error::BadParent("differs in `logits`"));
        }
        let parent = match options.parent() {
            Some(Guide::Classes(parent)) => Some(parent),
            _ => None,
        };
        let inherited = pooled.and_then(|pooled| pooled.mask_depth());
        let mask_depth = inherited.or_else(|| logits.then(|| mask::depth(rows)));
        let unmasked = mask_depth.map(|depth| mask::unmasked(rows.scores, |_| depth));
        let scores: Option<Vec<&[f64]>> =
            unmasked.as_ref().map(|columns| columns.iter().map(AsRef::as_ref).collect());
        let rows = ClassRows { scores: scores.as_deref().unwrap_or(rows.scores), ..rows };
        let tables = tables(rows)?;
        Ok(Self {
            tables,
            mask_depth,
            scaling: Some(Scaling::fit(rows, logits, parent, options.interrupt)),
        })
    }

    /// With the number of tables under the given name.
    pub fn summary(&self, rows: ClassRows, tables: &'static str) -> Vec<(&'static str, Value)> {
        vec![
            ("n", Value::Count(rows.weights.rows(0..rows.labels.len()))),
            ("counts", Value::CountByClass(rows.members())),
            (tables, Value::Count(self.tables.len())),
        ]
    }

    pub fn write(&self, body: &mut Writer) {
        self.tables.iter().for_each(|bounds| body.bounds(bounds));
        if let Some(scaling) = &self.scaling {
            body.bytes(&[self.mask_depth.is_some().into(), scaling.in_logs.into()]);
            body.numbers(&[scaling.floor, scaling.sharpness, scaling.softness]);
            body.length(scaling.corrections.len());
            body.numbers(&scaling.corrections);
            body.numbers(&[self.mask_depth.unwrap_or(f64::MAX)]);
        }
    }

    pub fn read(body: &mut Reader, tables: usize, classes: usize) -> Result<Self> {
        let tables = (0..tables).map(|_| body.probabilities()).collect::<Result<_>>()?;
        if !body.has_guides() {
            return Ok(Self { tables, mask_depth: None, scaling: None });
        }
        let [logits, in_logs] = body.array()?.map(|flag| flag != 0);
        let [floor, sharpness, softness] = body.numbers()?;
        let corrections: Vec<f64> =
            body.list(8)?.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
        let [mask_depth] = body.added_in(3)?.unwrap_or([f64::MAX]);
        let is_sound = [2 * classes, (classes + 1) * classes].contains(&corrections.len())
            && corrections.iter().chain([&floor, &sharpness]).all(|number| number.abs() < 1e100)
            && (1e-100..=1.0).contains(&softness)
            && mask_depth > 0.0;
        ensure(is_sound, "its guide is out of range")?;
        Ok(Self {
            tables,
            mask_depth: logits.then_some(mask_depth),
            scaling: Some(Scaling { in_logs, floor, sharpness, softness, corrections }),
        })
    }

    pub fn reordered(&self, tables: Vec<Bounds>, old: &[usize]) -> Self {
        let scaling = self.scaling.as_ref().map(|scaling| scaling.reordered(old));
        Self { tables, mask_depth: self.mask_depth, scaling }
    }

    /// Each table's steps, over the `share` that its scores stand for, which has this `width`.
    pub fn steps(
        &self,
        share: fn(f64) -> f64,
        width: impl Fn(usize) -> Width,
    ) -> Vec<Vec<StepRow>> {
        let convert = |stairs: &Staircase, start: &dyn Fn(f64) -> f64| {
            let rest = stairs.0[1..].iter().map(|step| Step { from: start(step.from), ..*step });
            std::iter::once(stairs.0[0]).chain(rest).collect()
        };
        let line =
            |span| Line { span, intercept: f64::NAN, slope: 0.0, anchor: 0.0, is_log_odds: false };
        let steps = |(table, bounds): (usize, &Bounds)| {
            let lower = convert(&bounds.lower, &share);
            let upper = convert(&bounds.upper, &|from| share(from.next_down()).next_up());
            let lines: Vec<Line> = Bounds { lower, upper }.spans().map(line).collect();
            steps::of_lines(&lines, width(table))
        };
        self.tables.iter().enumerate().map(steps).collect()
    }
}
