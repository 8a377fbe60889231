//! Smooth guides. The default estimate is the point between the bounds that is nearest to its guide.
//!
//! For one score, rows are binned along an [`axis`], a few small [`model`]s are fitted to the bins,
//! and the guide is their [`average`]. For several classes it is a [`Scaling`] of all their scores.

mod average;
mod axis;
mod classes;
pub mod events;
mod minimise;
mod model;
mod outcomes;
mod scaling;

pub use outcomes::{OutcomeGuide, Spread};
pub use scaling::Scaling;

use super::polyline::Polyline;

#[derive(Debug, Clone, Copy)]
pub enum Guide<'a> {
    Events(&'a Polyline),
    Outcomes(&'a OutcomeGuide),
    Classes(&'a Scaling),
}
