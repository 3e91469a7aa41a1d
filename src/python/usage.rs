//! The response scanner behind `UsageReader`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

use crate::usage::Scanner;

#[pyclass(frozen, module = "tokguard._core")]
#[derive(Default)]
struct UsageScanner(Mutex<Scanner>);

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
    fn error(&self) -> bool {
        self.lock().error()
    }
}

impl UsageScanner {
    fn lock(&self) -> MutexGuard<'_, Scanner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<UsageScanner>()
}
