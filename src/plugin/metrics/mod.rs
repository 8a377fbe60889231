//! The diagnostics.

pub mod expressions;
