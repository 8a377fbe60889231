//! The diagnostics, for binary probabilities and for each class against the rest.

mod corp;
mod cumulative;
mod forecasts;
mod mean_loss;
mod reliability;
mod table;
