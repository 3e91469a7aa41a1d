//! Refusals and headers, as ASGI and `httpx` pass them.

mod plain;
mod streams;

use std::time::{SystemTime, UNIX_EPOCH};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyList, PyString, PyTuple};
use pyo3::{import_exception, intern};

use super::ledger::PyStanding;
use super::routes::Route;
use crate::gateway::dialect::headers::{self, Room};
use crate::gateway::dialect::{self, Cause};
use crate::gateway::ledger::Unit;
use crate::shapes::Dialect;

import_exception!(tokguard._errors, BudgetExceeded);
import_exception!(tokguard._errors, ContextExceeded);
import_exception!(tokguard._errors, InvalidHolderError);
import_exception!(tokguard._errors, RequestTooLargeError);
import_exception!(tokguard._errors, StoreUnavailableError);
import_exception!(tokguard._errors, UnknownModelError);
import_exception!(tokguard._http.coding, UnreadableCoding);
import_exception!(tokguard._http.options, UnmeteredRoute);

fn dialect_named(name: &str) -> PyResult<Dialect> {
    use Dialect::*;
    let mut all = [OpenAi, Anthropic, Google, Aws, Ollama].into_iter();
    let found = all.find(|dialect| dialect.name() == name);
    found.ok_or_else(|| PyValueError::new_err(format!("no dialect is named {name}")))
}

fn unit_named(name: &str) -> Unit {
    let found = Unit::ALL.into_iter().find(|unit| unit.name() == name);
    found.unwrap_or(Unit::Tokens)
}

/// Shows `visit` each header of an iterable of pairs of bytes: the pair, its name and its value.
fn each_header<'py>(
    headers: &Bound<'py, PyAny>,
    mut visit: impl FnMut(&Bound<'py, PyAny>, &[u8], &[u8]) -> PyResult<()>,
) -> PyResult<()> {
    let mut one = |pair: Bound<'py, PyAny>| {
        if let Ok(tuple) = pair.cast_exact::<PyTuple>()
            && let Ok((name, value)) = tuple.extract::<(&[u8], &[u8])>()
        {
            return visit(&pair, name, value);
        }
        // ASGI allows any iterable of two.
        let pair = PyTuple::new(pair.py(), pair.try_iter()?.collect::<PyResult<Vec<_>>>()?)?;
        let (name, value): (PyBackedBytes, PyBackedBytes) = pair.extract()?;
        visit(&pair, &name, &value)
    };
    match headers.cast_exact::<PyList>() {
        Ok(list) => list.iter().try_for_each(one),
        Err(_) => headers.try_iter()?.try_for_each(|pair| one(pair?)),
    }
}

fn add_header(headers: &Bound<PyList>, name: &str, value: &[u8]) -> PyResult<()> {
    let bytes = |bytes| PyBytes::new(headers.py(), bytes);
    headers.append((bytes(name.as_bytes()), bytes(value)))
}

fn add_limits(headers: &Bound<PyList>, rooms: &[Room], dialect: Dialect) -> PyResult<()> {
    let now = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0.0, |it| it.as_secs_f64())
    };
    let mut result = Ok(());
    headers::limit_headers(rooms, dialect, now, |name, value| {
        if result.is_ok() {
            result = add_header(headers, name, value);
        }
    });
    result
}

/// How each budget stands. The list may also hold a refusal by a middleware further in.
fn rooms_of(standings: &Bound<PyList>) -> PyResult<Vec<Room>> {
    let mut rooms = Vec::new();
    for standing in standings {
        if let Ok(refusal) = standing.cast_exact::<Refusal>() {
            rooms.extend(&refusal.get().rooms);
        } else {
            let standing = standing.cast::<PyStanding>()?.get();
            rooms.push(Room {
                unit: unit_named(standing.unit),
                limit: standing.limit,
                remaining: standing.remaining,
                reset: standing.resets_in,
            });
        }
    }
    Ok(rooms)
}

fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// What a request's headers say about its body and about the reply that it accepts.
#[pyclass(frozen, get_all, module = "tokguard._core")]
struct RequestHead {
    /// The declared length, or 0.
    length: u64,
    /// The `Content-Encoding`, or `None` for the identity.
    coding: Option<String>,
    /// Whether a signature covers the body, so that neither it nor the headers may change.
    signed: bool,
    /// Whether the request accepts a coding that would hide the reply's usage.
    accepts_unreadable: bool,
}

#[pymethods]
impl RequestHead {
    #[new]
    fn new(headers: &Bound<PyAny>) -> PyResult<Self> {
        let framing = framing_of(headers)?;
        Ok(RequestHead {
            length: framing.length.unwrap_or(0),
            coding: (!framing.coding.is_empty()).then(|| latin1(&framing.coding)),
            signed: framing.signed,
            accepts_unreadable: !framing.signed && framing.readable_codings().is_some(),
        })
    }
}

fn framing_of(headers: &Bound<PyAny>) -> PyResult<headers::Framing> {
    let mut framing = headers::Framing::default();
    each_header(headers, |_, name, value| {
        framing.read(name, value);
        Ok(())
    })?;
    Ok(framing)
}

/// A request's headers with only readable codings in `Accept-Encoding`. With the `length` of an
/// edited body, the headers that described the old one are dropped.
#[pyfunction]
#[pyo3(signature = (headers, length=None))]
fn headers_to_send<'py>(
    headers: &Bound<'py, PyAny>,
    length: Option<usize>,
) -> PyResult<Bound<'py, PyList>> {
    let (kept, codings) = (
        PyList::empty(headers.py()),
        framing_of(headers)?.readable_codings(),
    );
    each_header(headers, |pair, name, _| {
        let is_stale = length.is_some() && headers::is_about_the_bytes(name);
        let is_replaced = codings.is_some() && name.eq_ignore_ascii_case(b"accept-encoding");
        if is_stale || is_replaced {
            Ok(())
        } else {
            kept.append(pair)
        }
    })?;
    if let Some(codings) = codings {
        add_header(&kept, "accept-encoding", &codings)?;
    }
    if let Some(length) = length {
        add_header(&kept, "content-length", length.to_string().as_bytes())?;
    }
    Ok(kept)
}

/// A response's headers as its client gets them, and what they said about the provider's body.
#[pyclass(frozen, get_all, module = "tokguard._core")]
struct ResponseHead {
    headers: Py<PyList>,
    /// The declared length, if there is one.
    length: Option<u64>,
    /// The `Content-Encoding`, or `None` for the identity.
    coding: Option<String>,
}

#[pymethods]
impl ResponseHead {
    /// With `standings`, the holder's limits take the place of the operator's. `edits` lists what
    /// the guard did to the request.
    #[new]
    #[pyo3(signature = (headers, route, standings=None, edits=None))]
    fn new(
        headers: &Bound<PyAny>,
        route: Option<&Route>,
        standings: Option<&Bound<PyList>>,
        edits: Option<&str>,
    ) -> PyResult<Self> {
        let (kept, mut framing) = (PyList::empty(headers.py()), headers::Framing::default());
        each_header(headers, |pair, name, value| {
            framing.read(name, value);
            let is_hidden = standings.is_some() && headers::is_operators_limit(name);
            if is_hidden { Ok(()) } else { kept.append(pair) }
        })?;
        if let (Some(standings), Some(route)) = (standings, route) {
            add_limits(&kept, &rooms_of(standings)?, route.found.dialect)?;
        }
        if let Some(edits) = edits {
            add_header(&kept, headers::EDITED, edits.as_bytes())?;
        }
        Ok(ResponseHead {
            headers: kept.unbind(),
            length: framing.length,
            coding: (!framing.coding.is_empty()).then(|| latin1(&framing.coding)),
        })
    }

    /// The headers for a body that is passed on with changes, and uncompressed.
    fn for_changed_body<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let kept = PyList::empty(py);
        each_header(self.headers.bind(py), |pair, name, _| {
            if headers::is_about_the_bytes(name) {
                Ok(())
            } else {
                kept.append(pair)
            }
        })?;
        Ok(kept)
    }
}

/// Whether a response's header describes the operator's account with the provider.
#[pyfunction]
fn is_operators_limit(name: &Bound<PyString>) -> bool {
    headers::is_operators_limit(name.to_string_lossy().as_bytes())
}

/// The response that stands for one of tokguard's errors.
#[pyclass(frozen, module = "tokguard._core")]
struct Refusal {
    refusal: dialect::Refusal,
    dialect: Dialect,
    rooms: Vec<Room>,
}

#[pymethods]
impl Refusal {
    #[new]
    fn new(error: &Bound<PyAny>, dialect: &str) -> PyResult<Self> {
        let (cause, dialect) = (cause_of(error)?, dialect_named(dialect)?);
        let rooms = match cause {
            Cause::OverBudget { room, .. } => vec![room],
            _ => Vec::new(),
        };
        Ok(Refusal {
            refusal: dialect::Refusal::new(&cause, dialect),
            dialect,
            rooms,
        })
    }

    #[getter]
    fn status(&self) -> u16 {
        self.refusal.status
    }

    #[getter]
    fn code(&self) -> &'static str {
        self.refusal.code
    }

    #[getter]
    fn message(&self) -> &str {
        &self.refusal.message
    }

    #[getter]
    fn body(&self) -> Vec<u8> {
        self.refusal.body().into_bytes()
    }

    /// The same as an event on a WebSocket.
    #[getter]
    fn event(&self) -> String {
        self.refusal.event()
    }

    /// The headers that say when to try again, and how the budget that refused stands.
    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let headers = PyList::empty(py);
        add_limits(&headers, &self.rooms, self.dialect)?;
        for (name, value) in self.refusal.headers() {
            add_header(&headers, name, value.as_bytes())?;
        }
        Ok(headers)
    }
}

fn cause_of(error: &Bound<PyAny>) -> PyResult<Cause> {
    let words = || PyResult::Ok(error.str()?.to_string_lossy().into_owned());
    Ok(if error.is_instance_of::<BudgetExceeded>() {
        let unit = unit_named(&error.getattr("unit")?.extract::<String>()?);
        let amount = |name: &str| {
            let scale = if unit == Unit::Usd { 1_000_000_000 } else { 1 };
            let whole = error.getattr(name)?.mul(scale)?.call_method0("__int__")?;
            PyResult::Ok(
                whole
                    .extract()
                    .unwrap_or(if whole.lt(0)? { 0 } else { u64::MAX }),
            )
        };
        Cause::OverBudget {
            name: error.getattr("budget")?.extract()?,
            needed: amount("needed")?,
            room: Room {
                unit,
                limit: amount("limit")?,
                remaining: amount("remaining")?,
                reset: error.getattr("retry_after")?.extract()?,
            },
        }
    } else if error.is_instance_of::<ContextExceeded>() {
        let verdict = error.getattr(intern!(error.py(), "verdict"))?;
        let figure = |name: &str| verdict.getattr(name)?.extract::<u64>();
        let (input, headroom) = (
            figure("projected")?,
            verdict.getattr("headroom")?.extract::<i64>()?,
        );
        if headroom >= 0 {
            return Ok(match &*verdict.getattr("exceeded")?.extract::<String>()? {
                "bytes" => Cause::TooLarge(words()?),
                "images" => Cause::Invalid(words()?),
                _ => Cause::CapTooLarge {
                    most: figure("max_output")?,
                },
            });
        }
        Cause::TooLong {
            input,
            output: figure("reserve")?,
            room: headroom.saturating_add_unsigned(input),
            window: figure("window")?,
            detail: words()?,
        }
    } else if error.is_instance_of::<StoreUnavailableError>() {
        Cause::StoreUnavailable
    } else if error.is_instance_of::<UnknownModelError>() {
        Cause::Unpriced
    } else if error.is_instance_of::<InvalidHolderError>() {
        Cause::NoAccount
    } else if error.is_instance_of::<UnmeteredRoute>() {
        Cause::Unmetered
    } else if error.is_instance_of::<RequestTooLargeError>() {
        Cause::TooLarge(words()?)
    } else if error.is_instance_of::<UnreadableCoding>() {
        Cause::UnreadableCoding(words()?)
    } else {
        Cause::Invalid(words()?)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Refusal>()?;
    module.add_class::<RequestHead>()?;
    module.add_class::<ResponseHead>()?;
    module.add_function(wrap_pyfunction!(headers_to_send, module)?)?;
    module.add_function(wrap_pyfunction!(is_operators_limit, module)?)?;
    plain::register(module)?;
    streams::register(module)
}
