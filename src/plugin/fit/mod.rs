//! The fits.

pub mod expression;
pub mod passes;
