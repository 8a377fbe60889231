//! The inductive Venn-Abers predictor.

use super::codec::{Reader, Writer};
use super::{Fit, FitOptions, Fitted, Kind, Map, Shape, Summary};
use crate::calibration::Result;
use crate::calibration::fit::binary::Survey;
use crate::calibration::fit::direction;
use crate::calibration::fit::guide::{Guide, events};
use crate::calibration::fit::polyline::Polyline;
use crate::calibration::fit::steps::Bounds;

pub static KIND: Kind = Kind {
    name: "binary",
    tag: 1,
    fit: Fit::Events(|rows, options| fit(Survey::of(rows), options)),
    refuses: |_| None,
    summary: &[("events", Summary::Count)],
    read,
    shape: Shape::Probability,
    result: &["lower", "upper", "probability"],
    options: &["loss", "details"],
    without_steps: None,
};

#[derive(Debug)]
struct Binary {
    bounds: Bounds,
    guide: Option<Polyline>,
}

pub fn fit(survey: Survey, options: &FitOptions) -> Result<Option<Fitted>> {
    if options.check_direction {
        direction::check_events(&survey, String::new)?;
    }
    let parent = match options.parent() {
        Some(Guide::Events(parent)) if events::is_too_small(&survey, parent) => return Ok(None),
        Some(Guide::Events(parent)) => Some(parent),
        _ => None,
    };
    let guide = Some(events::fit(&survey, parent));
    Ok(Some(Fitted::of_events(Binary { bounds: survey.bounds, guide }, &survey.balance, [])))
}

fn read(body: &mut Reader, _: usize) -> Result<Box<dyn Map>> {
    let bounds = body.probabilities()?;
    let guide =
        body.has_guides.then(|| body.curve(f64::MIN_POSITIVE, 1f64.next_down())).transpose()?;
    Ok(Box::new(Binary { bounds, guide }))
}

impl Map for Binary {
    fn write(&self, body: &mut Writer) {
        body.bounds(&self.bounds);
        self.guide.iter().for_each(|guide| body.steps(&guide.0));
    }

    fn tables(&self) -> &[Bounds] {
        std::slice::from_ref(&self.bounds)
    }

    fn guide(&self) -> Option<Guide<'_>> {
        self.guide.as_ref().map(Guide::Events)
    }
}
