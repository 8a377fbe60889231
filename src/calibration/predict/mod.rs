//! What the kinds build their predictions from, and what runs them. It names no kind.
//!
//! A kind compiles each calibrator into a [`Predictor`], and gives a [`Rule`] that turns a [`Batch`]
//! of scores and their [`ByRow`] into result [`Columns`]. An [`Output`] runs it, piece by piece.

mod by_row;
pub mod cache;
pub mod entry;
mod folds;
mod line;
mod merge;
mod output;
mod predictor;
mod sink;
pub mod steps;
mod task;

pub use by_row::{ByRow, Fold, FoldPredictors};
pub use folds::{FoldMerger, merge_folds};
pub use line::Line;
pub use merge::{Mean, Merge};
pub use output::{Columns, Output, OutputPiece, StreamedBlock, Written};
pub use predictor::{Compiled, Predictor, Setup, Style};
pub use sink::{Sink, Stretched, map_entries, read_eight};
pub use task::{Batch, Rule, Task, WriteColumns};
