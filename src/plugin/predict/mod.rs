//! Prediction.

pub mod cache;
pub mod expression;
pub mod frame;
pub mod model_set;
pub mod request;
pub mod steps;
