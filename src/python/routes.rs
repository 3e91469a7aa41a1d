//! The providers' routes, and the names of the APIs.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};

use crate::gateway::dialect::{self, Billing, SocketEvent};
use crate::shapes::Api;

/// A route that a provider charges for.
#[pyclass(frozen, module = "tokguard._core")]
pub struct Route {
    pub found: dialect::Route,
    /// `None` when no reader can count the request, or while `needs_body`.
    #[pyo3(get)]
    api: Option<Py<PyString>>,
    /// Where the cost shows: "request", "reply" or "unseen". It is "doubtful" if the route may be
    /// the application's own.
    #[pyo3(get)]
    billing: Py<PyString>,
}

impl Route {
    fn new(py: Python, found: dialect::Route) -> Self {
        let billing = match found.billing {
            Billing::Request(_) => "request",
            Billing::Reply => "reply",
            Billing::Unseen => "unseen",
            Billing::Doubtful => "doubtful",
        };
        Route {
            api: found
                .api()
                .map(|api| PyString::intern(py, api.name()).unbind()),
            billing: PyString::intern(py, billing).unbind(),
            found,
        }
    }
}

#[pymethods]
impl Route {
    /// Whose form of error the client can read.
    #[getter]
    fn dialect(&self) -> &'static str {
        self.found.dialect.name()
    }

    /// The model, if the request's reader will not find it in the body.
    #[getter]
    fn model(&self) -> Option<&str> {
        self.found.model()
    }

    /// Whether the path asks for a stream.
    #[getter]
    fn streams(&self) -> bool {
        self.found.streams
    }

    /// Whether `find_route` must be asked again, with the body.
    #[getter]
    fn needs_body(&self) -> bool {
        self.found.needs_body
    }

    #[getter]
    fn takes_usage_option(&self) -> bool {
        self.found.takes_usage_option
    }

    #[getter]
    fn takes_edits(&self) -> bool {
        self.found.takes_edits
    }

    /// Whether the reply is only a receipt for a job, whose request `queued_request` gives.
    #[getter]
    fn queues_job(&self) -> bool {
        self.found.queues_job
    }

    /// Whether a stream has status 200 even for a prompt that is too long, with the error inside.
    #[getter]
    fn fails_in_stream(&self) -> bool {
        self.found.fails_in_stream()
    }

    /// How many results, such as images, a request that no reader counts asks for.
    #[getter]
    fn choices(&self) -> u64 {
        self.found.choices
    }

    #[getter]
    fn bills_in_headers(&self) -> bool {
        self.found.bills_in_headers()
    }

    /// The name that the client asked for, in the path or in `body`.
    fn requested_model(&self, py: Python, body: &[u8]) -> Option<String> {
        py.detach(|| self.found.requested_model(body))
    }
}

/// What a POST to the percent-decoded `path` is; `None` if it is free, or no provider's route.
#[pyfunction]
#[pyo3(signature = (path, body=None))]
fn find_route(path: &Bound<PyString>, body: Option<&[u8]>) -> Option<Route> {
    let found = dialect::find_route(&path.to_string_lossy(), body)?;
    Some(Route::new(path.py(), found))
}

/// What a WebSocket at `path` is; `None` if it is no provider's.
#[pyfunction]
fn find_socket_route(path: &Bound<PyString>, names_model: bool) -> Option<Route> {
    let found = dialect::find_socket_route(&path.to_string_lossy(), names_model)?;
    Some(Route::new(path.py(), found))
}

/// Whether a request gets back a response that an earlier call made, and so perhaps its bill.
#[pyfunction]
fn fetches_stored_response(method: &str, path: &Bound<PyString>) -> bool {
    dialect::fetches_stored_response(method, &path.to_string_lossy())
}

/// The request inside the body of a job.
#[pyfunction]
fn queued_request(body: &[u8]) -> Option<Vec<u8>> {
    dialect::queued_request(body)
}

/// What a message on a provider's WebSocket means, and the model that it names.
#[pyfunction]
fn read_socket_event(message: &[u8]) -> (&'static str, Option<String>) {
    match dialect::read_socket_event(message) {
        SocketEvent::Setup(model) => ("setup", Some(model)),
        SocketEvent::Request(model) => ("request", Some(model)),
        SocketEvent::Prompt => ("prompt", None),
        SocketEvent::Start => ("start", None),
        SocketEvent::Output => ("output", None),
        SocketEvent::End => ("end", None),
        SocketEvent::Bill => ("bill", None),
        SocketEvent::Error => ("error", None),
        SocketEvent::Other => ("other", None),
    }
}

/// A route at which a provider counts a request's tokens.
#[pyclass(frozen, module = "tokguard._core")]
struct CountRoute(dialect::CountRoute);

/// The request whose size a client asks for.
#[pyclass(frozen, get_all, module = "tokguard._core")]
struct CountQuestion {
    request: Py<PyBytes>,
    api: Option<&'static str>,
    model: Option<String>,
}

#[pymethods]
impl CountRoute {
    #[getter]
    fn dialect(&self) -> &'static str {
        self.0.dialect.name()
    }

    fn question(&self, py: Python, body: &[u8]) -> PyResult<CountQuestion> {
        let question = py.detach(|| self.0.question(body))?;
        Ok(CountQuestion {
            request: PyBytes::new(py, &question.request).unbind(),
            api: question.api,
            model: question.model,
        })
    }

    fn answer(&self, tokens: u64) -> Vec<u8> {
        self.0.answer(tokens).into_bytes()
    }
}

#[pyfunction]
fn find_count_route(path: &Bound<PyString>) -> Option<CountRoute> {
    dialect::find_count_route(&path.to_string_lossy()).map(CountRoute)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let names = Api::ALL.iter().map(|api| api.name());
    module.add("APIS", PyTuple::new(module.py(), names)?)?;
    module.add_class::<Route>()?;
    module.add_class::<CountRoute>()?;
    module.add_class::<CountQuestion>()?;
    module.add_function(wrap_pyfunction!(fetches_stored_response, module)?)?;
    module.add_function(wrap_pyfunction!(find_count_route, module)?)?;
    module.add_function(wrap_pyfunction!(find_socket_route, module)?)?;
    module.add_function(wrap_pyfunction!(queued_request, module)?)?;
    module.add_function(wrap_pyfunction!(read_socket_event, module)?)?;
    module.add_function(wrap_pyfunction!(find_route, module)?)
}
