//! Responses and errors, in any of their forms, read by the core.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use memchr::memmem::Finder;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::{MutexExt, PyOnceLock};
use pyo3::types::{PyBytes, PyList, PyMapping, PyString, PyTuple};

use super::{objects, storage};
use crate::gateway::reply::{self, Overflow, Scanner};
use crate::input::compact;
pub use fields::{from_python, to_python};
use reply_objects::{RESPONSES, SizeLimit, about_a_response, members_of};

mod fields;
mod reply_objects;

/// Feeds `scanner` a piece of a body, an event, a list of either, an HTTP response, or a `Usage`
/// or its `to_dict()`. What cannot be read marks the scanner, and raises.
#[inline]
pub fn feed(scanner: &mut Scanner, chunk: &Bound<PyAny>) -> PyResult<()> {
    if let Ok(bytes) = chunk.cast_exact::<PyBytes>()
        && !may_be_stored_usage(bytes.as_bytes())
    {
        scanner.feed(bytes.as_bytes());
        return Ok(());
    }
    let fed = feed_any(scanner, chunk, &mut SizeLimit::new(chunk), 0);
    fed.inspect_err(|_| scanner.mark_unreadable())
}

fn feed_any(
    scanner: &mut Scanner,
    chunk: &Bound<PyAny>,
    size: &mut SizeLimit,
    depth: usize,
) -> PyResult<()> {
    let py = chunk.py();
    if let Ok(bytes) = chunk.cast::<PyBytes>() {
        let bytes = bytes.as_bytes();
        if !(may_be_stored_usage(bytes) && take_stored_usage(scanner, chunk)?) {
            scanner.feed(bytes);
        }
        size.spend(bytes.len(), depth)
    } else if let Ok(text) = chunk.cast::<PyString>() {
        let text = storage::text(text.as_borrowed());
        if !(may_be_stored_usage(text.storage().0) && take_stored_usage(scanner, chunk)?) {
            text.blocks(|block| scanner.feed(block));
        }
        size.spend(text.unit_count(), depth)
    } else if chunk.is_instance_of::<PyList>() || chunk.is_instance_of::<PyTuple>() {
        size.spend(0, depth)?;
        (chunk.try_iter()?).try_for_each(|each| feed_any(scanner, &each?, size, depth + 1))
    } else if let Some(members) = members_of(chunk) {
        size.spend(0, depth)?;
        if members.declared.contains(intern!(py, "estimated"))?
            && take_stored_usage(scanner, chunk)?
        {
            return Ok(());
        }
        reply_objects::read(scanner, chunk, &members)
    } else if fields::is_usage(chunk)? {
        scanner.set_usage(from_python(chunk)?);
        Ok(())
    } else {
        size.spend(0, depth)?;
        let plain = reply_objects::plain(chunk)?;
        if plain.is_none() {
            return Err(PyTypeError::new_err(format!(
                "a response must be bytes, a str, a dict or an SDK's response or event, not {}",
                chunk.get_type().name()?
            )));
        }
        feed_any(scanner, &plain, size, depth + 1)?;
        feed_headers(scanner, chunk)
    }
}

/// Whether `json` could be what `Usage.to_dict()` gave, which always has the key `estimated`.
#[inline]
fn may_be_stored_usage(json: &[u8]) -> bool {
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\"estimated\""));
    json.trim_ascii_start().starts_with(b"{") && KEY.find(json).is_some()
}

/// Gives `scanner` the `Usage` that `value` stores, if it stores one.
#[cold]
fn take_stored_usage(scanner: &mut Scanner, value: &Bound<PyAny>) -> PyResult<bool> {
    static STORED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let stored = STORED.import(value.py(), "tokguard._usage", "stored_usage")?;
    let usage = stored.call1((value,))?;
    if !usage.is_none() {
        scanner.set_usage(from_python(&usage)?);
    }
    Ok(!usage.is_none())
}

fn feed_headers(scanner: &mut Scanner, response: &Bound<PyAny>) -> PyResult<()> {
    if let Some(headers) = response.getattr_opt(intern!(response.py(), "headers"))?
        && let Ok(headers) = headers.cast::<PyMapping>()
    {
        for header in headers.items()? {
            let (name, value): (Bound<PyAny>, Bound<PyAny>) = header.extract()?;
            let (name, value) = (name.str()?, value.str()?);
            scanner.feed_header(&name.to_string_lossy(), &value.to_string_lossy());
        }
    }
    Ok(())
}

#[pyclass(frozen, module = "tokguard._core")]
#[derive(Default)]
pub struct UsageScanner(Mutex<Scanner>);

#[pymethods]
impl UsageScanner {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    #[pyo3(signature = (chunk, /))]
    fn feed(&self, chunk: &Bound<PyAny>) -> PyResult<()> {
        feed(&mut self.lock(chunk.py()), chunk)
    }

    fn feed_header(&self, py: Python, name: &str, value: &str) {
        self.lock(py).feed_header(name, value);
    }

    #[getter]
    fn usage<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let usage = self.lock(py).usage();
        usage.map(|usage| to_python(py, &usage)).transpose()
    }

    #[getter]
    fn final_usage<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let usage = self.lock(py).final_usage();
        usage.map(|usage| to_python(py, &usage)).transpose()
    }

    #[getter]
    fn unbilled_output(&self, py: Python) -> Option<u64> {
        self.lock(py).unbilled_output()
    }

    #[getter]
    fn unknown_output(&self, py: Python) -> u64 {
        self.lock(py).unknown_output()
    }

    #[getter]
    fn response_id(&self, py: Python) -> Option<String> {
        self.lock(py).response_id().map(Into::into)
    }

    #[getter]
    fn model(&self, py: Python) -> Option<String> {
        self.lock(py).model().map(Into::into)
    }

    #[getter]
    fn has_output(&self, py: Python) -> bool {
        self.lock(py).has_output()
    }

    #[getter]
    fn bill_is_next(&self, py: Python) -> bool {
        self.lock(py).bill_is_next()
    }

    #[getter]
    fn cancelled(&self, py: Python) -> bool {
        self.lock(py).cancelled()
    }

    #[getter]
    fn background(&self, py: Python) -> bool {
        self.lock(py).background()
    }

    #[getter]
    fn error(&self, py: Python) -> bool {
        self.lock(py).error()
    }
}

impl From<Scanner> for UsageScanner {
    fn from(scanner: Scanner) -> Self {
        UsageScanner(Mutex::new(scanner))
    }
}

impl UsageScanner {
    #[inline]
    pub fn lock(&self, py: Python) -> MutexGuard<'_, Scanner> {
        (self.0.lock_py_attached(py)).unwrap_or_else(PoisonError::into_inner)
    }
}

/// All that a too-long error says, of which `tokguard.Overflow` is the public part.
#[pyclass(frozen, module = "tokguard._core")]
pub struct OverflowDetails(pub Overflow);

#[pymethods]
impl OverflowDetails {
    #[new]
    fn new(tokens: Option<u64>, limit: Option<u64>, at_least: bool) -> Self {
        OverflowDetails(Overflow {
            tokens,
            limit,
            at_least,
            ..Overflow::default()
        })
    }

    #[getter]
    fn tokens(&self) -> Option<u64> {
        self.0.tokens
    }

    #[getter]
    fn limit(&self) -> Option<u64> {
        self.0.limit
    }

    #[getter]
    fn includes_output(&self) -> bool {
        self.0.includes_output
    }

    #[getter]
    fn shared(&self) -> bool {
        self.0.shared
    }

    #[getter]
    fn at_least(&self) -> bool {
        self.0.at_least
    }

    #[getter]
    fn bytes(&self) -> bool {
        self.0.bytes
    }
}

/// What an exception, an HTTP response, a body or a `tokguard.Overflow` says, if that is that the
/// request was too long.
pub fn overflow_in(error: &Bound<PyAny>) -> PyResult<Option<Overflow>> {
    static DETAILS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let details = DETAILS.import(error.py(), "tokguard._overflow", "overflow_details")?;
    let found = details.call1((error,))?;
    Ok(found.cast::<OverflowDetails>().ok().map(|it| it.get().0))
}

/// Reads an error's body, as bytes, a str or Python objects, and the HTTP status if that is known.
#[pyfunction]
fn find_overflow(body: &Bound<PyAny>, status: Option<u16>) -> PyResult<Option<OverflowDetails>> {
    let read = |body: &[u8]| match status {
        Some(status) => reply::read_http_overflow(status, body),
        None => reply::read_overflow(body),
    };
    let found = objects::with_converter(body.as_borrowed(), &RESPONSES, |objects, _| {
        let tree = objects.tree();
        let value = tree.root();
        Ok(match (value.as_text(), value.as_bytes()) {
            (Some(text), _) => read(&text.to_utf8()),
            (_, Some(bytes)) => read(bytes),
            _ => {
                let mut json = Vec::new();
                compact::write(value, &mut json);
                read(&json)
            }
        })
    });
    Ok(found.map_err(about_a_response)?.map(OverflowDetails))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(find_overflow, module)?)?;
    module.add_class::<OverflowDetails>()?;
    module.add_class::<UsageScanner>()
}
