//! Exact Venn-Abers calibration, and the Polars expressions that expose it.

pub mod calibration;
#[cfg(feature = "plugin")]
mod plugin;
#[cfg(feature = "plugin")]
mod python;
