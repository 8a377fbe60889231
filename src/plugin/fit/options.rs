//! The options of a fit, checked against the dtypes of its inputs.

use polars::prelude::*;
use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::pooled::Parents;
use super::record::Template;
use crate::calibration::kinds::{Fit, FitOptions, Kind};
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::frames::FrameBytes;
use crate::plugin::input::weights::Role;
use crate::plugin::input::{labels, names, sample, scores};

#[derive(Deserialize)]
pub struct FitRequest {
    kind: String,
    pub min_samples: usize,
    pub event: Option<String>,
    /// Tells this expression from all others, if it names an event.
    pub expression: Option<u64>,
    classes: Option<Vec<String>>,
    pub weights: Vec<Role>,
    pooled: Option<ByteBuf>,
    /// How many of the last inputs are the keys of `pooled`.
    pub pooled_by: usize,
    pub fit: FitOptions<'static>,
}

impl FitRequest {
    /// Checks the dtypes of the score, label, weights and keys, and opens the pooled calibrators.
    pub fn prepare(&self, inputs: &[Field]) -> PolarsResult<(Template, Option<Arc<Parents>>)> {
        let (inputs, keys) = inputs.split_at(inputs.len() - self.pooled_by);
        let signature = self.signature(inputs)?;
        let has_event = matches!(signature.kind.fit, Fit::Events(_));
        let template = Template {
            signature,
            descending: self.fit.descending,
            event: has_event.then(|| labels::event_name(&inputs[1].dtype, self.event.as_deref())),
            weighted: self.weights.contains(&Role::Weight),
        };
        let open = |frame: &ByteBuf| Parents::open(FrameBytes(frame), &template, keys);
        let parents = self.pooled.as_ref().map(open).transpose()?;
        Ok((template, parents))
    }

    /// The options of each group's fit, or none for a group whose parent is missing or null.
    pub fn of_groups<'a>(
        &self,
        parents: Option<&'a Parents>,
        keys: &[Series],
        groups: usize,
    ) -> PolarsResult<impl Fn(usize) -> Option<FitOptions<'a>> + use<'a>> {
        let (options, maps) =
            (self.fit, parents.map(|all| all.of_groups(keys, groups)).transpose()?);
        Ok(move |group: usize| match &maps {
            Some(maps) => Some(FitOptions { pooled: Some((*maps.get(group)?)?), ..options }),
            None => Some(options),
        })
    }

    fn signature(&self, inputs: &[Field]) -> PolarsResult<Signature> {
        let is_pair = self.kind == "interval" && inputs[0].dtype.is_struct();
        let kind = Kind::named(if is_pair { "quantile_interval" } else { &self.kind })
            .ok_or_else(|| polars_err!(ComputeError: "there is no kind {:?}", self.kind))?;
        let mut classes = Vec::new();
        match kind.fit {
            Fit::Events(_) => sample::check_dtypes(
                "score",
                &inputs[..1],
                &inputs[1..],
                &self.weights,
                self.event.as_deref(),
            )?,
            Fit::Classes { check, .. } => {
                let fields = scores::class_fields(&inputs[0], self.classes.as_deref())?;
                sample::check_dtypes("score", &fields, &inputs[1..], &self.weights, None)?;
                check(fields.len())?;
                classes = names::of_fields(&fields);
            }
            Fit::Outcomes(_) | Fit::Quantiles(_) => {
                let fields = if is_pair {
                    scores::quantile_fields(&inputs[0])?
                } else {
                    inputs[..1].to_vec()
                };
                fields.iter().try_for_each(|field| scores::width("score", field).map(drop))?;
                sample::check_number("outcome", &inputs[1])?;
                sample::check_weights(&inputs[2..], &self.weights)?;
            }
        }
        Ok(Signature { kind, classes })
    }
}
