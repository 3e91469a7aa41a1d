//! The ledger, for the stores that run its rules and for the guard.

mod local;
mod shared;
mod values;

use pyo3::prelude::*;

pub use local::{LocalBudgets, LocalHold};
pub use values::{PyDemand, PySpend, PyStanding, read_clock};

use crate::gateway::ledger::Unit;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let units = pyo3::types::PyTuple::new(module.py(), Unit::ALL.map(Unit::name))?;
    module.add("UNITS", units)?;
    local::register(module)?;
    shared::register(module)?;
    values::register(module)
}
