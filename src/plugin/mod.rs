//! Series in, Series out. The formulas are all in [`crate::calibration`].

mod fit;
mod input;
mod metrics;
mod predict;

use polars::prelude::*;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3_polars::PolarsAllocator;
use serde::Serialize;
use serde::de::DeserializeOwned;
// Sized by `POLARS_MAX_THREADS`. Every use of rayon happens inside it.
use polars_core::runtime::THREAD_POOL;

use crate::calibration::Error;

#[global_allocator]
static ALLOCATOR: PolarsAllocator = PolarsAllocator::new();

impl From<Error> for PolarsError {
    fn from(error: Error) -> Self {
        polars_err!(ComputeError: "{error}")
    }
}

/// For calls from Python that are no part of a query.
fn to_python(error: impl Into<PolarsError>) -> PyErr {
    match error.into() {
        PolarsError::SchemaMismatch(message) => PyTypeError::new_err(message.to_string()),
        error => PyValueError::new_err(error.to_string()),
    }
}

/// Bytes for Python to carry from one call to another.
fn pack(value: &impl Serialize) -> PolarsResult<Vec<u8>> {
    rmp_serde::to_vec(value).map_err(polars::error::to_compute_err)
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> PolarsResult<T> {
    rmp_serde::from_slice(bytes).map_err(polars::error::to_compute_err)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::fit::passes::{Counter, Fit, merge_reports};
    #[pymodule_export]
    use super::predict::request::wrap_frame;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_PAIRED_CLASSES: usize = crate::calibration::kinds::multiclass::MAX_PAIRED_CLASSES;
}
