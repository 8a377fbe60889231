//! The score from which to act, so that a recall, specificity or precision holds with some
//! confidence.
//!
//! For a recall `r`, it is the `k`-th highest score of an event, for the least `k` with
//! `P(Binomial(events, r) ≥ k) ≤ 1 - confidence`: a tolerance limit (Wilks, 1941). A specificity is
//! the recall of the non-events.
//!
//! For a precision, the distinct scores are tested in falling order by the binomial tail of their
//! flagged rows, and the lowest that passes wins. Each is granted a part of `1 - confidence`, which
//! adds to the level, and a failed test sets that to 0 (the fallback procedure of Wiens, 2003).
//! Nine tenths go equally to the starts, which lie at `2 ⌈log 0.05 / log precision⌉` rows and at
//! every fourfold of that. One tenth goes to all scores, in proportion to 1 / their rank.

use crate::calibration::distributions::beta_cdf;
use crate::calibration::fit::order::{Counted, largest, total};
use crate::calibration::rows::{Case, Rows};
use crate::calibration::sort;
use crate::calibration::sums::Predictions;
use crate::calibration::weights::shifted;
use crate::calibration::{Error, Result};

/// The part of the level that is spread over all scores.
const SPREAD: f64 = 0.1;

#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Promise {
    Precision(f64),
    Recall(f64),
    Specificity(f64),
}

/// The threshold, with the precision, the recall and the share of rows that it flags.
pub fn threshold(rows: Rows, promise: Promise, confidence: f64) -> Result<Option<[f64; 4]>> {
    let (n, heaviest, level) =
        (rows.weights.whole_rows(rows.len())?, rows.heaviest(), 1.0 - confidence);
    let is_even = |weights: &[f64]| {
        weights
            .iter()
            .zip(rows.events)
            .all(|(&weight, &event)| weight == heaviest.0[usize::from(event)])
    };
    if !rows.weights.weights.is_none_or(is_even) {
        return Err(Error::UnevenWeights);
    }
    let found = match promise {
        // Among the rows as they were sampled, the odds are less by the ratio of the weights.
        Promise::Precision(target) => {
            for_precision(rows, n, shifted(target, heaviest.odds().recip()), level)
        }
        Promise::Recall(target) => tolerance_limit(rows, true, target, level),
        // The next score above the limit keeps the scores' own float width.
        Promise::Specificity(target) => {
            tolerance_limit(rows, false, target, level).and_then(|limit| {
                rows.scores.iter().copied().filter(|&score| score > limit).reduce(f64::min)
            })
        }
    };
    Ok(found.map(|threshold| {
        let [all, events, flagged, hits] = Predictions::from(rows).sums(move |row| {
            let is_flagged = f64::from(row.prediction >= threshold);
            [1.0, row.outcome, is_flagged, row.outcome * is_flagged].map(|term| row.weight * term)
        });
        [threshold, hits / flagged, hits / events, flagged / all]
    }))
}

/// The chance of at least so many `hits` beside so many `misses`.
fn binomial_tail(hits: u64, misses: u64, chance: f64) -> f64 {
    if hits == 0 { 1.0 } else { beta_cdf(hits as f64, (misses + 1) as f64, chance) }
}

/// The score that a `share` of the events reach, or that a share of the non-events do not pass.
fn tolerance_limit(rows: Rows, of_events: bool, share: f64, level: f64) -> Option<f64> {
    let sign = if of_events { 1.0 } else { -1.0 };
    let chosen = (0..rows.len()).filter(|&row| rows.events[row] == of_events);
    let mut scores: Vec<Counted> =
        chosen.map(|row| (sign * rows.scores[row], rows.weights.count(row) as u64)).collect();
    let all = total(&scores);
    let (mut too_few, mut enough) = (0, all + 1);
    while too_few + 1 < enough {
        let k = too_few.midpoint(enough);
        *if binomial_tail(k, all - k, share) <= level { &mut enough } else { &mut too_few } = k;
    }
    largest(&mut scores, enough).map(|found| sign * found.0)
}

fn for_precision(rows: Rows, n: u64, precision: f64, whole_level: f64) -> Option<f64> {
    let first = (2.0 * (0.05f64.ln() / precision.ln()).ceil()).clamp(1.0, n as f64) as u64;
    let starts =
        std::iter::successors(Some(first.min(n)), |&start| (4 * start <= n).then_some(4 * start));
    let per_start = (1.0 - SPREAD) * whole_level / starts.clone().count() as f64;
    let mut starts = starts.peekable();

    let signed =
        |row: usize| rows.weights.count(row) as i64 * (2 * i64::from(rows.events[row]) - 1);
    let parts = sort::parts(rows.scores, signed);
    let cuts = parts.iter().rev().flat_map(|part| part.chunk_by(Case::ties).rev());
    let spread = SPREAD * whole_level / harmonic(cuts.clone().count() as f64);
    let (mut hits, mut misses, mut level, mut found) = (0, 0, 0.0, None);
    // More hits only help, so one test with extra misses clears all cuts until there are that many.
    // In the same way, one with extra hits bars them, until a start raises the level.
    let (mut cleared, mut barred) = (Horizon::default(), Horizon::default());
    for (rank, ties) in (1u64..).zip(cuts) {
        for case in ties {
            hits += case.value.max(0) as u64;
            misses += (-case.value).max(0) as u64;
        }
        while starts.next_if(|&start| start <= hits + misses).is_some() {
            (level, barred.end) = (level + per_start, None);
        }
        if barred.end >= Some(hits) {
            continue;
        }
        level += spread / rank as f64;
        if cleared.reaches(misses, |misses| binomial_tail(hits, misses, precision) <= level) {
            found = Some(ties[0].score());
        } else {
            barred.reaches(hits, |hits| binomial_tail(hits, misses, precision) > level);
            (level, cleared.end) = (0.0, None);
        }
    }
    found
}

/// How far a count may grow before a verdict must be checked again.
#[derive(Default)]
struct Horizon {
    end: Option<u64>,
    stride: u64,
}

impl Horizon {
    /// Whether the verdict `holds` at this count. If it holds at one count, it does at all lower
    /// ones.
    fn reaches(&mut self, count: u64, holds: impl Fn(u64) -> bool) -> bool {
        while self.end < Some(count) {
            match (holds(count + self.stride), self.stride) {
                (true, stride) => {
                    (self.end, self.stride) = (Some(count + stride), (2 * stride + 1).min(1 << 60))
                }
                (false, 0) => return false,
                (false, _) => self.stride /= 2,
            }
        }
        true
    }
}

/// `Σ 1 / k` up to `n`, by its asymptotic series, cut where that is never too small.
fn harmonic(n: f64) -> f64 {
    n.ln() + std::f64::consts::EULER_GAMMA + 0.5 / n - 1.0 / (12.0 * n * n)
        + 1.0 / (120.0 * n.powi(4))
}
