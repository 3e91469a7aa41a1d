//! `find_route`, and the names of the APIs.

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::shapes::{self, Api};

/// A POST that a provider charges for.
#[pyclass(frozen, module = "tokguard._core")]
struct Route(shapes::Route);

#[pymethods]
impl Route {
    /// `None` when the cost cannot be told from the body, or while `needs_body`.
    #[getter]
    fn api(&self) -> Option<&'static str> {
        self.0.api.map(Api::name)
    }

    /// Whose form of error the client can read.
    #[getter]
    fn dialect(&self) -> &'static str {
        self.0.dialect.name()
    }

    /// The model, if the path names it.
    #[getter]
    fn model(&self) -> Option<&str> {
        self.0.model.as_deref()
    }

    /// Whether the path asks for a stream.
    #[getter]
    fn streams(&self) -> bool {
        self.0.streams
    }

    /// Whether `find_route` must be asked again, with the body.
    #[getter]
    fn needs_body(&self) -> bool {
        self.0.needs_body
    }
}

/// What a POST to the percent-decoded `path` is; `None` if it is free, or no provider's route.
#[pyfunction]
#[pyo3(signature = (path, body=None))]
fn find_route(path: &Bound<PyString>, body: Option<&[u8]>) -> Option<Route> {
    shapes::find_route(&path.to_string_lossy(), body).map(Route)
}

/// Whether a request gets back a response that an earlier call made, and so perhaps its bill.
#[pyfunction]
fn fetches_stored_response(method: &str, path: &Bound<PyString>) -> bool {
    shapes::fetches_stored_response(method, &path.to_string_lossy())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let names = Api::ALL.iter().map(|api| api.name());
    module.add("APIS", PyTuple::new(module.py(), names)?)?;
    module.add_class::<Route>()?;
    module.add_function(wrap_pyfunction!(fetches_stored_response, module)?)?;
    module.add_function(wrap_pyfunction!(find_route, module)?)
}
