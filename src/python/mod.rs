//! The binding: converts arguments, calls the core and maps errors.

mod models;
mod usage;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    models::register(module)?;
    usage::register(module)
}
