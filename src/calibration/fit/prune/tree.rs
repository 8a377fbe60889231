//! Which bucket a score is counted in: a grid, under which each level closes or cuts buckets.

use serde::{Deserialize, Serialize};

use crate::calibration::lookup::BLOCK;
use crate::calibration::lookup::grid::Grid;

/// Spreads out the scores just below 1 as floats do those near 0, and keeps their order.
#[inline(always)]
pub fn stretch(score: f64) -> f64 {
    const PAST_ONE: f64 = (1u64 << 52) as f64;
    let above_half = if score < 1.0 { 0.25 / (1.0 - score) } else { score * PAST_ONE };
    if score <= 0.5 { score } else { above_half }
}

/// An open bucket is cut by `bits` of a position, those just above the lowest `shift`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Cut {
    first: u32,
    shift: u8,
    bits: u8,
}

/// What becomes of the buckets of one pass in the next.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Level {
    /// Each 64 buckets have a bit mask of the open ones, and the number of open ones before them.
    open: Vec<(u64, u32)>,
    cuts: Vec<Cut>,
    parts: u32,
}

impl Level {
    pub fn all_closed(buckets: usize) -> Self {
        Self { open: vec![(0, 0); buckets.div_ceil(64)], cuts: Vec::new(), parts: 0 }
    }

    /// Keeps a bucket open in `2^bits` parts. Buckets come in order.
    pub fn cut(&mut self, bucket: usize, shift: u32, bits: u32) {
        let (open, before) = &mut self.open[bucket / 64];
        *before = self.cuts.len() as u32 - open.count_ones();
        *open |= 1 << (bucket % 64);
        self.cuts.push(Cut { first: self.parts, shift: shift as u8, bits: bits as u8 });
        self.parts += 1 << bits;
    }

    #[inline(always)]
    pub fn openness(&self) -> impl Fn(usize) -> bool + Copy {
        let words = &*self.open;
        move |bucket| words[bucket / 64].0 >> (bucket % 64) & 1 == 1
    }

    #[inline(always)]
    fn part(&self, bucket: usize, position: u64) -> Option<usize> {
        let (open, before) = self.openness()(bucket).then_some(self.open[bucket / 64])?;
        let cut = self.cuts[(before + (open & !(u64::MAX << (bucket % 64))).count_ones()) as usize];
        Some(cut.first as usize + (position >> cut.shift & !(u64::MAX << cut.bits)) as usize)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BucketTree {
    /// The grid over stretched scores.
    pub grid: Grid,
    pub levels: Vec<Level>,
}

impl BucketTree {
    pub fn buckets(&self) -> usize {
        self.levels.last().map_or(self.grid.cells(), |level| level.parts as usize)
    }

    /// Writes in place, since a returned block would be copied.
    #[inline(always)]
    pub fn place(&self, scores: &[f64], positions: &mut [u64; BLOCK]) {
        let ruler = self.grid.ruler;
        for (position, &score) in positions.iter_mut().zip(scores) {
            *position = ruler.position(stretch(score));
        }
    }

    /// The bucket of a position in a cell of the grid, unless that was closed.
    #[inline(always)]
    pub fn bucket(&self, cell: usize, position: u64) -> Option<usize> {
        self.levels.iter().try_fold(cell, |bucket, level| level.part(bucket, position))
    }

    /// For each bucket, how many low bits of a position it leaves open.
    pub fn open_bits(&self) -> Vec<u8> {
        match self.levels.last() {
            None => self.grid.open_bits().map(|bits| bits as u8).collect(),
            Some(level) => level
                .cuts
                .iter()
                .flat_map(|cut| std::iter::repeat_n(cut.shift, 1 << cut.bits))
                .collect(),
        }
    }
}
