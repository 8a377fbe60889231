//! From rows to bounds.
//!
//! Sorted rows add up to a [`diagram`], and one scan along its [`hull`] gives the [`steps`] of each
//! bound. [`buckets`] and [`passes`] reach the same diagram while sorting only a few of the rows.

pub mod binary;
pub mod blocks;
mod buckets;
mod diagram;
pub(super) mod hull;
pub mod outcomes;
pub mod passes;
pub mod steps;
