//! The response scanner behind `UsageReader`, and the look at a body behind a doubtful route.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

use crate::usage::{self, Scanner};

#[pyclass(frozen, module = "tokguard._core")]
#[derive(Default)]
pub struct UsageScanner(Mutex<Scanner>);

#[pymethods]
impl UsageScanner {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn feed(&self, chunk: &[u8]) {
        self.lock().feed(chunk);
    }

    fn feed_event(&self, json: &[u8]) {
        self.lock().feed_event(json);
    }

    /// Input, output, cached and reasoning tokens.
    #[getter]
    fn usage(&self) -> Option<(u64, u64, u64, u64)> {
        let u = self.lock().usage()?;
        Some((
            u.input_tokens,
            u.output_tokens,
            u.cached_tokens,
            u.reasoning_tokens,
        ))
    }

    #[getter]
    fn unbilled_output(&self) -> Option<u64> {
        self.lock().unbilled_output()
    }

    #[getter]
    fn server_loop(&self) -> bool {
        self.lock().server_loop()
    }

    #[getter]
    fn started(&self) -> bool {
        self.lock().started()
    }

    #[getter]
    fn background(&self) -> bool {
        self.lock().background()
    }

    #[getter]
    fn error(&self) -> bool {
        self.lock().error()
    }
}

impl From<Scanner> for UsageScanner {
    fn from(scanner: Scanner) -> Self {
        UsageScanner(Mutex::new(scanner))
    }
}

impl UsageScanner {
    fn lock(&self) -> MutexGuard<'_, Scanner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pyfunction]
fn has_keys(body: &[u8], wanted: Vec<String>) -> Vec<bool> {
    usage::has_keys(body, &wanted)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(has_keys, module)?)?;
    module.add_class::<UsageScanner>()
}
