//! Predictions, and the expressions that read calibrators and results.
//!
//! The [`options`] and the dtypes make a [`request`]. Each [`source`] of calibrators is loaded into
//! a [`model_set`], and the [`expression`] matches rows to its models and writes the [`result`].

mod categories;
mod expression;
pub mod folds;
pub mod frame;
mod load;
mod model_set;
mod most_likely;
mod options;
mod predictors;
mod request;
mod result;
mod source;
mod steps;
