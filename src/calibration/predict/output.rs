//! Result columns that are written piece by piece, without a first pass through all their memory.
//!
//! All that makes this safe is in this file. A rule must give back a [`Written`] of its columns'
//! own lifetime, and only code here that has written every value makes one.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use rayon::prelude::*;

use super::sink::{Sink, for_each_row};
use super::{Batch, ByRow, FoldPredictors, Task};
use crate::calibration::Error;
use crate::calibration::lookup::{BLOCK, Backend, Portable, Simd, StreamFence, with_simd};

type Unwritten<'a> = &'a mut [MaybeUninit<f64>];

/// A NaN that no arithmetic gives. Debug builds fill columns with it, and check that none is left.
const POISON: u64 = 0x7ff4_dead_dead_dead;

/// Proof that the memory of this lifetime, which cannot be exchanged for another, was written.
pub struct Written<'a>(PhantomData<fn(&'a ()) -> &'a ()>);

/// Columns with `stride` values for each of their rows.
pub struct Columns<'a> {
    columns: Vec<Unwritten<'a>>,
    rows: usize,
    stride: usize,
    /// Whether the values are read again soon, and so should not be written past the cache.
    is_scratch: bool,
}

impl<'a> Columns<'a> {
    /// Hands `write` each `block` of so many rows, zeroed. That is cheap while the memory is in cache.
    pub fn in_zeroed_blocks(
        self,
        block: usize,
        mut write: impl FnMut(Range<usize>, &mut [&mut [f64]]),
    ) -> Written<'a> {
        let Self { mut columns, rows, stride, .. } = self;
        let zeros = vec![0.0; rows.min(block) * stride];
        let mut rest: Vec<_> =
            columns.iter_mut().map(|all| all.chunks_mut(block * stride)).collect();
        let mut parts = Vec::with_capacity(rest.len());
        for rows in blocks(rows, block) {
            let next = rest.iter_mut().filter_map(Iterator::next);
            parts.clear();
            parts.extend(next.map(|part| part.write_copy_of_slice(&zeros[..rows.len() * stride])));
            write(rows, &mut parts);
        }
        Written(PhantomData)
    }

    /// Hands `write` a buffer for each block of rows, which then goes to memory past the cache.
    pub fn in_buffered_blocks<const N: usize>(
        mut self,
        backend: Backend,
        mut write: impl FnMut(Range<usize>, &mut [[f64; BLOCK]; N]),
    ) -> Written<'a> {
        assert!(self.columns.len() == N && self.stride == 1, "a rule writes each of its results");
        let (_fence, mut buffer) = (StreamFence, [[0.0; BLOCK]; N]);
        for rows in blocks(self.rows, BLOCK) {
            write(rows.clone(), &mut buffer);
            for (column, values) in self.columns.iter_mut().zip(&buffer) {
                let (eights, rest) = column[rows.clone()].as_chunks_mut();
                let pairs = eights.iter_mut().zip(values.as_chunks().0);
                with_simd!(backend, |simd| pairs.for_each(|(out, &eight)| store(
                    simd,
                    self.is_scratch,
                    out,
                    eight
                )));
                rest.write_copy_of_slice(&values[rows.len() - rest.len()..rows.len()]);
            }
        }
        Written(PhantomData)
    }

    /// For three columns whose values go straight to memory, past the cache.
    pub fn in_streamed_blocks(
        mut self,
        mut write: impl for<'b> FnMut(Range<usize>, StreamedBlock<'b>) -> Written<'b>,
    ) -> Written<'a> {
        let ([a, b, c], 1) = (&mut self.columns[..], self.stride) else {
            panic!("a rule that streams has three results");
        };
        let _fence = StreamFence;
        for rows in blocks(self.rows, BLOCK) {
            write(
                rows.clone(),
                StreamedBlock(
                    [&mut **a, b, c].map(|column| &mut column[rows.clone()]),
                    self.is_scratch,
                ),
            );
        }
        Written(PhantomData)
    }
}

fn blocks(rows: usize, block: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(block).map(move |start| start..rows.min(start + block))
}

#[inline(always)]
fn store(simd: impl Simd, is_scratch: bool, out: &mut [MaybeUninit<f64>; 8], values: [f64; 8]) {
    if is_scratch { Portable.stream(out, values) } else { simd.stream(out, values) }
}

/// One block of [`Columns::in_streamed_blocks`].
pub struct StreamedBlock<'b>([Unwritten<'b>; 3], bool);

impl<'b> Sink for StreamedBlock<'b> {
    type Filled = Written<'b>;

    #[inline(always)]
    fn fill(
        self,
        simd: impl Simd,
        eight: impl Fn(usize) -> [[f64; 8]; 3],
        one: impl Fn(usize) -> [f64; 3],
    ) -> Written<'b> {
        for_each_row(
            self.0,
            #[inline(always)]
            |at, [a, b, c]| {
                let found = eight(at);
                store(simd, self.1, a, found[0]);
                store(simd, self.1, b, found[1]);
                store(simd, self.1, c, found[2]);
            },
            #[inline(always)]
            |row, [a, b, c]| [*a, *b, *c] = one(row).map(MaybeUninit::new),
        );
        Written(PhantomData)
    }
}

/// Some rows of every column.
pub struct OutputPiece<'a> {
    pub rows: Range<usize>,
    task: &'a Task,
    results: Columns<'a>,
    details: Columns<'a>,
}

impl<'a> OutputPiece<'a> {
    /// `scores` has the columns of the first fold, then those of the next.
    pub fn write(self, models: ByRow, scores: &[&[f64]]) -> Written<'a> {
        let (batch, rule) = (Batch { task: self.task, models, scores }, self.task.rule);
        if !self.details.columns.is_empty() {
            rule.details.expect("only a kind that has details takes the option")(
                &batch,
                self.details,
            );
        }
        (rule.predict)(&batch, self.results)
    }

    /// The same, without details, for rows that each have the position of one of a few `models`.
    /// They are put in order of model, since rows that share one are far quicker.
    pub fn write_grouped(
        self,
        models: &[&FoldPredictors],
        mut places: Vec<u32>,
        scores: &[&[f64]],
    ) -> Written<'a> {
        let (task, rows) = (self.task, self.rows.len());
        assert!(places.len() == rows && self.details.columns.is_empty());
        let mut ends = vec![0u32; models.len()];
        places.iter().for_each(|&model| ends[model as usize] += 1);
        ends.iter_mut().fold(0, |start, own| start + std::mem::replace(own, start));
        // The first column moves in the pass that finds the places, which saves a pass.
        let mut first = vec![0.0; rows];
        for (place, &score) in places.iter_mut().zip(scores[0]) {
            let end = &mut ends[*place as usize];
            let at = *end;
            (*place, *end, first[at as usize]) = (at, at + 1, score);
        }
        let in_order = |column: &&[f64]| {
            let mut own = vec![0.0; rows];
            places.iter().zip(*column).for_each(|(&place, &score)| own[place as usize] = score);
            own
        };
        let scores: Vec<Vec<f64>> =
            [first].into_iter().chain(scores[1..].iter().map(in_order)).collect();
        let (mut values, mut start) = (vec![0.0; task.outputs * rows], 0);
        for (&model, end) in models.iter().zip(ends) {
            let own = std::mem::replace(&mut start, end as usize)..end as usize;
            let scores: Vec<&[f64]> = scores.iter().map(|column| &column[own.clone()]).collect();
            if !own.is_empty() {
                let out = values.chunks_mut(rows).map(|column| &mut column[own.clone()]);
                into_scratch(&Batch { task, models: ByRow::Shared(model), scores: &scores }, out);
            }
        }
        let _fence = StreamFence;
        for (column, values) in self.results.columns.into_iter().zip(values.chunks(rows)) {
            let ((eights, rest), (from, last)) = (column.as_chunks_mut(), places.as_chunks::<8>());
            with_simd!(task.backend, |simd| for (out, from) in eights.iter_mut().zip(from) {
                simd.stream(out, std::array::from_fn(|at| values[from[at] as usize]));
            });
            rest.iter_mut()
                .zip(last)
                .for_each(|(out, &place)| _ = out.write(values[place as usize]));
        }
        Written(PhantomData)
    }
}

/// Runs a rule on columns that hold floats already.
fn into_scratch<'a>(batch: &Batch, columns: impl Iterator<Item = &'a mut [f64]>) {
    // SAFETY: both types have one layout, and `Columns` writes nothing but floats.
    let unwritten =
        |own: &'a mut [f64]| unsafe { &mut *(own as *mut [f64] as *mut [MaybeUninit<f64>]) };
    let (columns, rows) = (columns.map(unwritten).collect(), batch.scores[0].len());
    (batch.task.rule.predict)(batch, Columns { columns, rows, stride: 1, is_scratch: true });
}

/// The results of one row, without the cost of a column for each.
pub(super) fn one_row(batch: &Batch) -> Vec<f64> {
    let mut values = vec![f64::NAN; batch.task.outputs];
    into_scratch(batch, values.chunks_mut(1));
    values
}

pub struct Output {
    pub task: Task,
    pub rows: Range<usize>,
    /// Whether three more columns take the bounds and value of each of a row's lookups.
    pub details: bool,
    /// The rows in a piece.
    pub piece: usize,
    pub parallel: bool,
}

impl Output {
    /// The columns, and what `write` returned for each piece.
    pub fn fill<T: Send, E: From<Error> + Send>(
        &self,
        write: impl for<'a> Fn(OutputPiece<'a>) -> Result<(Written<'a>, T), E> + Sync,
    ) -> Result<(Vec<Vec<f64>>, Vec<T>), E> {
        let Self { ref task, rows: Range { start: first, end }, piece, .. } = *self;
        let rows = end - first;
        let stride = |column: usize| if column < task.outputs { 1 } else { task.lookups() };
        let new_piece = |start: usize| {
            let rows = start..end.min(start + piece);
            let columns = |stride| Columns {
                columns: Vec::new(),
                rows: rows.len(),
                stride,
                is_scratch: false,
            };
            OutputPiece { results: columns(1), details: columns(task.lookups()), rows, task }
        };
        let mut pieces: Vec<_> = (first..end).step_by(piece).map(new_piece).collect();

        let mut columns = vec![Vec::<f64>::new(); task.outputs + 3 * usize::from(self.details)];
        for (at, column) in columns.iter_mut().enumerate() {
            column.try_reserve_exact(rows * stride(at)).map_err(|_| Error::OutOfMemory(rows))?;
            let unwritten = &mut column.spare_capacity_mut()[..rows * stride(at)];
            if cfg!(debug_assertions) {
                unwritten.fill(MaybeUninit::new(f64::from_bits(POISON)));
            }
            for (piece, part) in pieces.iter_mut().zip(unwritten.chunks_mut(piece * stride(at))) {
                let own = if at < task.outputs { &mut piece.results } else { &mut piece.details };
                own.columns.push(part);
            }
        }

        let run = |piece| {
            task.interrupt.check()?;
            write(piece).map(|(_, result)| result)
        };
        let results = match self.parallel {
            true => pieces.into_par_iter().map(run).collect::<Result<_, E>>()?,
            false => pieces.into_iter().map(run).collect::<Result<_, E>>()?,
        };
        task.interrupt.check()?;
        for (at, column) in columns.iter_mut().enumerate() {
            // SAFETY: the pieces cover this many values, and each came back as `Written`.
            unsafe { column.set_len(rows * stride(at)) };
            debug_assert!(column.iter().all(|value| value.to_bits() != POISON));
        }
        Ok((columns, results))
    }
}
