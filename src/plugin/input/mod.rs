//! Reading columns.

pub mod calibrators;
pub mod keys;
pub mod labels;
pub mod names;
pub mod nested;
pub mod results;
pub mod sample;
pub mod scores;
