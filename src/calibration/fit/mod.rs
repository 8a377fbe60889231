//! From rows to bounds.

pub(crate) mod buckets;
pub(crate) mod diagram;
pub(crate) mod hull;
pub mod passes;
pub mod steps;
