//! From calibrators to results.

pub mod merge;
pub mod models;
pub mod predictor;
pub mod task;
