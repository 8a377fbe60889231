//! The kinds of calibrator.

pub mod binary;
pub mod calibrator;
pub mod codec;
pub mod isotonic;
pub mod multiclass;
pub mod platt;
pub mod regression;
