//! The part of `tokguard._http.plain` that runs for every plain request.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};

use super::{ResponseHead, framing_of, headers_to_send};
use crate::python::call::{CallCore, Outcome};
use crate::python::ledger::PyStanding;
use crate::python::routes::Route;

/// The route of an ASGI request that may be plain: an unsigned, uncompressed POST of at most
/// `most_bytes`, which a reader can count. Its scope is made to accept only readable codings.
#[pyfunction]
fn plain_route<'py>(
    scope: &Bound<'py, PyAny>,
    route_of: &Bound<'py, PyAny>,
    most_bytes: u64,
) -> PyResult<Option<Bound<'py, Route>>> {
    let py = scope.py();
    let is = |key, wanted| scope.get_item(key)?.eq(wanted);
    let is_http = is(intern!(py, "type"), intern!(py, "http"))?;
    if !(is_http && is(intern!(py, "method"), intern!(py, "POST"))?) {
        return Ok(None);
    }
    let route = route_of.call1((scope.get_item(intern!(py, "path"))?,))?;
    let Ok(route) = route.cast_into_exact::<Route>() else {
        return Ok(None);
    };
    let found = &route.get().found;
    if found.api().is_none() || found.streams || found.queues_job || found.bills_in_headers() {
        return Ok(None);
    }
    let headers = scope.get_item(intern!(py, "headers"))?;
    let framing = framing_of(&headers)?;
    let may_change = found.takes_edits && !framing.signed;
    if !may_change || !framing.coding.is_empty() || framing.length.unwrap_or(0) > most_bytes {
        return Ok(None);
    }
    if framing.readable_codings().is_some() {
        scope.set_item(intern!(py, "headers"), headers_to_send(&headers, None)?)?;
    }
    Ok(Some(route))
}

/// Feeds an uncompressed success to its call and passes it on. For any other message it asks its
/// subclass for a `relay()`, which then gets all that follow.
#[pyclass(subclass, module = "tokguard._core")]
struct PlainCore {
    #[pyo3(get)]
    call: Py<CallCore>,
    #[pyo3(get)]
    route: Py<Route>,
    #[pyo3(get)]
    standings: Option<Py<PyList>>,
    #[pyo3(get)]
    server_send: Py<PyAny>,
    #[pyo3(get)]
    status: Option<u16>,
    /// What is left of the response's declared length.
    #[pyo3(get)]
    unsent: Option<u64>,
    #[pyo3(get, set)]
    ended: bool,
    #[pyo3(get, set)]
    has_relay: bool,
}

enum Step<'py> {
    /// Give the server this message.
    Pass(Bound<'py, PyAny>),
    /// The reply has been read, but settling it needs Python.
    Settle,
    HandOver,
}

#[pymethods]
impl PlainCore {
    #[new]
    fn new(
        call: Py<CallCore>,
        route: Py<Route>,
        standings: Option<Py<PyList>>,
        server_send: Py<PyAny>,
    ) -> Self {
        PlainCore {
            call,
            route,
            standings,
            server_send,
            status: None,
            unsent: None,
            ended: false,
            has_relay: false,
        }
    }

    fn send<'py>(
        this: Bound<'py, Self>,
        message: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        let step = this.try_borrow_mut()?.step(&message)?;
        let to_relay = |method| {
            this.call_method0("relay")?
                .call_method1(method, (&message,))
        };
        match step {
            Step::Pass(message) => {
                let send = this.try_borrow()?.server_send.clone_ref(py);
                send.into_bound(py).call1((message,))
            }
            Step::Settle => to_relay("end_and_send"),
            Step::HandOver => to_relay("send"),
        }
    }
}

impl PlainCore {
    fn step<'py>(&mut self, message: &Bound<'py, PyAny>) -> PyResult<Step<'py>> {
        let py = message.py();
        if self.ended {
            return Ok(Step::Pass(message.clone()));
        }
        let (false, Ok(message)) = (self.has_relay, message.cast_exact::<PyDict>()) else {
            return Ok(Step::HandOver);
        };
        let kind = message.as_any().get_item(intern!(py, "type"))?;
        match self.status {
            None if kind.eq(intern!(py, "http.response.start"))? => self.start(message),
            Some(_) if kind.eq(intern!(py, "http.response.body"))? => self.body(message),
            _ => Ok(Step::HandOver),
        }
    }

    fn start<'py>(&mut self, message: &Bound<'py, PyDict>) -> PyResult<Step<'py>> {
        let py = message.py();
        let status: u16 = message
            .as_any()
            .get_item(intern!(py, "status"))?
            .extract()?;
        let headers = message.get_item(intern!(py, "headers"))?;
        // Another iterable may be readable only once, and the relay may yet need it.
        let Some(headers) = headers.filter(|it| it.is_exact_instance_of::<PyList>()) else {
            return Ok(Step::HandOver);
        };
        if !(200..300).contains(&status) {
            return Ok(Step::HandOver);
        }
        let standings = self.standings.as_ref().map(|list| list.bind(py));
        if let Some(standings) = standings {
            for own in self.call.get().local_standings() {
                standings.append(PyStanding::from(own))?;
            }
        }
        let head = ResponseHead::new(&headers, Some(self.route.get()), standings, None)?;
        if head.coding.is_some() {
            return Ok(Step::HandOver);
        }
        (self.status, self.unsent) = (Some(status), head.length.filter(|&length| length > 0));
        let changed = message.copy()?;
        changed.set_item(intern!(py, "headers"), head.headers)?;
        Ok(Step::Pass(changed.into_any()))
    }

    fn body<'py>(&mut self, message: &Bound<'py, PyDict>) -> PyResult<Step<'py>> {
        let py = message.py();
        let call = self.call.get();
        if let Some(chunk) = message.get_item(intern!(py, "body"))? {
            let Ok(bytes) = chunk.cast_exact::<PyBytes>() else {
                return Ok(Step::HandOver);
            };
            let length = bytes.as_bytes().len() as u64;
            if length > 0 {
                call.feed(bytes)?;
            }
            self.unsent = self.unsent.map(|unsent| unsent.saturating_sub(length));
        }
        let more = message.get_item(intern!(py, "more_body"))?;
        if self.unsent == Some(0) || !more.map_or(Ok(false), |more| more.is_truthy())? {
            // Settled first, so that a client who has its whole reply also has its refund.
            if !call.try_finish(py, Outcome::Complete)? {
                return Ok(Step::Settle);
            }
            self.ended = true;
        }
        Ok(Step::Pass(message.clone().into_any()))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PlainCore>()?;
    module.add_function(wrap_pyfunction!(plain_route, module)?)
}
