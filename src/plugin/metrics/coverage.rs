//! `coverage`.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use crate::calibration::kinds::{Meaning, Results};
use crate::calibration::metrics::coverage::{Coverage, Judged, of_interval};
use crate::plugin::input::nested::{fields_of, flatten, inner};
use crate::plugin::input::roles::Roles;
use crate::plugin::input::sample::{self, Inputs, Sample};
use crate::plugin::input::{labels, results, scores, values};
use crate::plugin::output::{float_columns, float_fields, nullable_struct};

const MEANS: [&str; 3] = ["covered", "size", "interval_score"];

#[derive(Deserialize)]
struct CoverageOptions {
    level: Option<f64>,
    roles: Roles,
}

fn region(inputs: &[Field], options: &CoverageOptions) -> PolarsResult<&'static Results> {
    let fields = inner(inputs);
    let inputs = options.roles.of(&fields);
    let Some(region) = results::region(inputs.score()) else {
        polars_bail!(
            SchemaMismatch: "{:?} has dtype {:?}, but `coverage` needs what `predict` gives for \
            `fit_interval` or `fit_label_set`; `lower` and `upper` bound a mean, and not the outcome",
            inputs.score().name, inputs.score().dtype
        );
    };
    match region.meaning {
        Meaning::Interval => sample::check_number("outcome", inputs.label())?,
        _ => labels::check_dtype(inputs.label(), None)?,
    }
    sample::check_weights(&inputs).map(|()| region)
}

fn coverage_field(inputs: &[Field], options: CoverageOptions) -> PolarsResult<Field> {
    region(inputs, &options)?;
    let fields = [vec![Field::new("n".into(), DataType::Int64)], float_fields(&MEANS)];
    Ok(Field::new(inputs[0].name.clone(), DataType::Struct(fields.concat())))
}

#[polars_expr(output_type_func_with_kwargs=coverage_field)]
fn coverage(inputs: &[Series], kwargs: CoverageOptions) -> PolarsResult<Series> {
    let region = region(&fields_of(inputs), &kwargs)?;
    let groups = Inputs::of_groups(&kwargs.roles.of(inputs))?;
    let fields = region.fields.iter().map(|name| groups.score.struct_()?.field_by_name(name));
    let fields: Vec<Series> = match groups.score.dtype().is_list() {
        true => vec![groups.score.clone()],
        false => fields.collect::<PolarsResult<_>>()?,
    };
    let (found, level) = match region.meaning {
        Meaning::Interval => (of_intervals(groups, fields)?, kwargs.level),
        _ => (of_sets(groups, &fields[0])?, None),
    };
    let means = |group: &Coverage| {
        [Some(group.covered), Some(group.size), level.map(|l| group.interval_score(l))]
    };
    let rows = found.iter().map(|group| Some(group.as_ref()?.rows.round() as i64));
    let mut fields = vec![rows.collect::<Series>().with_name("n".into())];
    fields.extend(float_columns(MEANS, found.iter().map(|group| group.as_ref().map(means))));
    nullable_struct(inputs[0].name(), &fields, found.iter().map(Option::is_some))
}

fn by_group(
    sample: &Sample,
    judge: impl Fn(usize) -> Judged + Sync,
) -> PolarsResult<Vec<Option<Coverage>>> {
    sample.map_groups(|_, group, _| {
        Ok(Some(Coverage::of(group.len(), sample.weights(&group), |row| judge(group.start + row))))
    })
}

fn of_intervals(groups: Inputs, ends: Vec<Series>) -> PolarsResult<Vec<Option<Coverage>>> {
    ends.iter().try_for_each(|end| scores::width("end", &end.field()).map(drop))?;
    let sample = groups.sample_of("end", ends)?;
    let (ends, outcomes) = (sample.scores(&sample.all()), values::outcomes(&sample.label)?);
    let outcomes = scores::values(&outcomes);
    by_group(&sample, |row| of_interval(ends[0][row], ends[1][row], outcomes[row]))
}

fn of_sets(groups: Inputs, sets: &Series) -> PolarsResult<Vec<Option<Coverage>>> {
    let Some(DataType::Enum(classes, _)) = sets.dtype().inner_dtype() else {
        polars_bail!(
            SchemaMismatch: "{:?} has dtype {:?}, which does not say what the classes are; cast it \
            to `pl.List(pl.Enum(classes))`", sets.name(), sets.dtype()
        );
    };
    let classes: Vec<String> = classes.categories().values_iter().map(String::from).collect();
    // A column that is null where the set is, so that those rows are skipped.
    let marker = Series::new(sets.name().clone(), vec![0u8; sets.len()])
        .with_validity(sets.rechunk_validity());
    let sample = groups.sample_of("set", vec![marker])?;
    let sets = flatten(&sample.kept.as_ref().map_or(Ok(sets.clone()), |kept| sets.filter(kept))?)?;
    let codes = sets.values.to_physical_repr().cast(&DataType::UInt32)?;
    let codes: Vec<u32> = codes.u32()?.iter().map(|code| code.unwrap_or(u32::MAX)).collect();
    // A label that the model lacks is in no set.
    let labels = labels::classes_or(&sample.label, &classes, Some(classes.len() as u32))?;
    by_group(&sample, |row| {
        let set = &codes[sets.offsets[row]..sets.offsets[row + 1]];
        (set.contains(&labels[row]), set.len() as f64, 0.0)
    })
}
