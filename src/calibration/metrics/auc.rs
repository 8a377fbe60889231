//! The area under the ROC curve: the chance that an event has a higher probability than a
//! non-event, with ties as half.

use crate::calibration::float::max;
use crate::calibration::rows::Case;

/// The weight of non-events, of events, and of the pairs in which the event is higher.
#[derive(Clone, Copy, Default)]
pub struct Area([f64; 3]);

impl Area {
    /// Sums one part of the sorted rows. `signed` gives a row's weight, negated for a non-event.
    pub fn of<V: Copy>(part: &[Case<V>], signed: impl Fn(V) -> f64) -> Self {
        let of_ties = |ties: &[Case<V>]| {
            let weights = ties.iter().map(|case| signed(case.value));
            let (others, events) =
                weights.fold((0.0, 0.0), |(a, b), w| (a + max(-w, 0.0), b + max(w, 0.0)));
            Self([others, events, events * others / 2.0])
        };
        part.chunk_by(Case::ties).map(of_ties).fold(Self::default(), Self::followed_by)
    }

    fn followed_by(self, Self(high): Self) -> Self {
        let low = self.0;
        Self([low[0] + high[0], low[1] + high[1], low[2] + (high[2] + low[0] * high[1])])
    }

    /// There is none without both labels.
    pub fn joined(parts: Vec<Self>) -> Option<f64> {
        let [non_events, events, area] = parts.into_iter().reduce(Self::followed_by)?.0;
        (non_events > 0.0 && events > 0.0).then(|| area / non_events / events)
    }
}
