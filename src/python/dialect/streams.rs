//! A stream on its way to a client: asking for its usage, hiding that, and passing the rest on.

use std::sync::OnceLock;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::gateway::dialect;
use crate::python::call::CallCore;

/// Passes a Chat stream on, less the event that only reports the usage.
#[pyclass(module = "tokguard._core")]
#[derive(Default)]
struct UsageFilter(dialect::UsageFilter);

#[pymethods]
impl UsageFilter {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// The events that `chunk` completes. It is the same object if nothing changes.
    fn feed<'py>(&mut self, chunk: Bound<'py, PyBytes>) -> Bound<'py, PyBytes> {
        match self.0.feed(chunk.as_bytes()) {
            Some(passed) => PyBytes::new(chunk.py(), &passed),
            None => chunk,
        }
    }

    /// What is left when the stream ends.
    fn finish(&mut self) -> Vec<u8> {
        self.0.finish()
    }
}

/// A valid request's JSON with `stream_options.include_usage` set.
#[pyfunction]
fn with_usage_option(body: &[u8]) -> Vec<u8> {
    dialect::with_usage_option(body)
}

/// Whether an error says that the host does not take that option.
#[pyfunction]
fn rejects_usage_option(status: u16, error: &[u8]) -> bool {
    dialect::rejects_usage_option(status, error)
}

/// Whether a host that rejects the option for this body would reject it for any.
#[pyfunction]
fn is_ordinary_stream(body: &[u8]) -> bool {
    dialect::is_ordinary_stream(body)
}

/// The ASGI `send` that an application gets for a stream. Once opened, it reads and passes on each
/// chunk but the last without running Python. Every other message goes to the relay.
///
/// It about halves the middleware's time for each event.
#[pyclass(frozen, module = "tokguard._core")]
struct Shortcut {
    relay: Py<PyAny>,
    server_send: Py<PyAny>,
    call: Py<CallCore>,
    /// Set once the shortcut is open.
    filter: OnceLock<Option<Py<UsageFilter>>>,
}

#[pymethods]
impl Shortcut {
    #[new]
    fn new(relay: Py<PyAny>, server_send: Py<PyAny>, call: Py<CallCore>) -> Self {
        Shortcut {
            relay,
            server_send,
            call,
            filter: OnceLock::new(),
        }
    }

    /// From now on, a chunk only has to be fed to the call and then to `filter`.
    fn open(&self, filter: Option<Py<UsageFilter>>) {
        self.filter.get_or_init(|| filter);
    }

    fn send<'py>(&self, message: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = message.py();
        let Some(message) = self.read(&message)? else {
            return self
                .relay
                .bind(py)
                .call_method1(intern!(py, "send"), (message,));
        };
        if self.call.get().scanner.get().lock(py).bill_is_next() {
            let relay = self.relay.bind(py);
            return relay.call_method1(intern!(py, "send_before_bill"), (message,));
        }
        self.server_send.bind(py).call1((message,))
    }
}

impl Shortcut {
    /// The message that the client gets for a chunk; `None` for a message that the relay must see.
    fn read<'py>(&self, message: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let py = message.py();
        let (Some(filter), Ok(message)) = (self.filter.get(), message.cast_exact::<PyDict>())
        else {
            return Ok(None);
        };
        let more = message.get_item(intern!(py, "more_body"))?;
        let chunk = message.get_item(intern!(py, "body"))?;
        let chunk = chunk.and_then(|chunk| chunk.cast_into_exact::<PyBytes>().ok());
        let (Some(more), Some(chunk)) = (more, chunk) else {
            return Ok(None);
        };
        // Reading fails once a shutdown has settled the call. The relay then passes the chunk on.
        if !more.is_truthy()? || self.call.get().feed(&chunk).is_err() {
            return Ok(None);
        }
        let filter = filter.as_ref();
        let Some(passed) = filter.and_then(|it| it.borrow_mut(py).0.feed(chunk.as_bytes())) else {
            return Ok(Some(message.clone()));
        };
        let changed = message.copy()?;
        changed.set_item(intern!(py, "body"), PyBytes::new(py, &passed))?;
        Ok(Some(changed))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Shortcut>()?;
    module.add_class::<UsageFilter>()?;
    module.add_function(wrap_pyfunction!(is_ordinary_stream, module)?)?;
    module.add_function(wrap_pyfunction!(rejects_usage_option, module)?)?;
    module.add_function(wrap_pyfunction!(with_usage_option, module)?)
}
