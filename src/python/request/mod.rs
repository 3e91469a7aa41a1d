//! A request in any of its forms, opened for the core.

mod framework;
mod history;

use pyo3::exceptions::PyBlockingIOError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyList, PyMemoryView, PyString};

use super::arguments::{self, Name};
use super::error::wrong_type;
use super::objects::{self, Objects};
use super::storage;
use super::walk::{Converter, REQUESTS};
use crate::count::Method;
use crate::error::{Error, ErrorKind, MAX_BYTES, Result};
pub use crate::estimate::Options;
use crate::estimate::Request;
use crate::input::{Json, Kind, compact};
use crate::prefixes::Search;
use crate::shapes::Api;
use history::Messages;

/// Other threads run during work on this many bytes or more, about 100 microseconds' worth. Taking
/// the interpreter back from a busy thread costs more than shorter work would.
const DETACH_FAST_FROM: usize = 256 << 10;
const DETACH_EXACT_FROM: usize = 16 << 10;

#[inline]
pub fn detached_if_long<R: Send>(
    py: Python,
    bytes: usize,
    method: Method,
    work: impl FnOnce() -> R + Send,
) -> R {
    let from = if method == Method::Exact {
        DETACH_EXACT_FROM
    } else {
        DETACH_FAST_FROM
    };
    if bytes < from {
        work()
    } else {
        py.detach(work)
    }
}

/// Refuses an object that cannot be converted by itself, such as a framework's message. The whole
/// request is then [`translated`]. A request with no such object pays nothing for this.
static CONTEXT_FREE: Converter =
    Converter::in_place("tokguard._objects.context_free", "tokguard._objects.models");

/// The request as its SDK or framework would send it, and its API if the framework decides that.
#[cold]
fn translated<'py>(request: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyAny>, Option<Api>)> {
    static TRANSLATED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let translated = TRANSLATED.import(request.py(), "tokguard._objects.request", "translated")?;
    translated.call1((request,))?.extract()
}

impl<'a> Options<'a> {
    #[inline]
    pub fn new(model: Name<'a, '_>, api: Option<Api>, method: Method) -> Self {
        Options {
            model: model.map(arguments::text),
            api,
            method,
            bills: None,
        }
    }

    /// Shows `work` the whole request.
    #[inline]
    pub fn open<R: Send>(
        self,
        request: &Bound<PyAny>,
        work: impl Fn(&Request) -> Result<R> + Sync,
    ) -> PyResult<R> {
        self.open_as(request, false, &work)
    }

    /// As [`Options::open`], but a history that was sent before is abridged: see [`Request::body`].
    /// If `work` fails on that, it is run again on the whole request.
    #[inline]
    pub fn open_abridged<R: Send>(
        self,
        request: &Bound<PyAny>,
        work: impl Fn(&Request) -> Result<R> + Sync,
    ) -> PyResult<R> {
        self.open_as(request, self.can_resume(), &work)
    }

    /// As [`Options::open_abridged`], for an event loop that must not stall. It raises
    /// `BlockingIOError` unless `request` is JSON that adds at most `most_new` bytes to a known
    /// history. It keeps the GIL, which would take longer to get back than the reading takes.
    pub fn open_known<R>(
        self,
        request: &Bound<PyAny>,
        most_new: usize,
        work: impl Fn(&Request) -> Result<R>,
    ) -> PyResult<R> {
        let bytes = request.cast::<PyBytes>().ok();
        match bytes.map(|bytes| self.read_known_json(bytes.as_bytes(), most_new, &work)) {
            Some(Ok(answer)) => Ok(answer),
            Some(Err(error)) if error.is_foreign() => Err(error.into()),
            _ => Err(PyBlockingIOError::new_err("the request must be read whole")),
        }
    }

    #[inline]
    fn open_as<R: Send>(
        self,
        request: &Bound<PyAny>,
        may_abridge: bool,
        work: &(impl Fn(&Request) -> Result<R> + Sync),
    ) -> PyResult<R> {
        if !request.is_instance_of::<PyDict>()
            && !request.is_instance_of::<PyList>()
            && let Some(answer) = self.open_json(request, may_abridge, work)?
        {
            return Ok(answer);
        }
        let answer = match self.open_objects(request, &CONTEXT_FREE, may_abridge, work) {
            Err(error) if matches!(error.kind(), ErrorKind::NotJson { .. }) => {
                if may_abridge && let Some(answer) = self.open_framework(request, work)? {
                    return Ok(answer);
                }
                let (body, api) = translated(request)?;
                let api = api.or(self.api);
                Options { api, ..self }.open_objects(&body, &REQUESTS, may_abridge, work)
            }
            answer => answer,
        };
        let expected = "a dict, a list of messages or JSON text";
        answer?.ok_or_else(|| wrong_type("request", expected, request))
    }

    /// `None` if `request` is neither text nor bytes.
    fn open_json<R: Send>(
        self,
        request: &Bound<PyAny>,
        may_abridge: bool,
        work: &(impl Fn(&Request) -> Result<R> + Sync),
    ) -> PyResult<Option<R>> {
        let (py, method) = (request.py(), self.method);
        let read = |bytes: &[u8]| match may_abridge {
            true => self.read_json(bytes, work),
            false => self.read(Json::parse(bytes)?.tree().root(), work),
        };
        let read_bytes = |bytes: &[u8]| detached_if_long(py, bytes.len(), method, || read(bytes));
        let answer = if let Ok(bytes) = request.cast::<PyBytes>() {
            read_bytes(bytes.as_bytes())
        } else if let Ok(string) = request.cast::<PyString>() {
            let text = arguments::text(string);
            detached_if_long(py, text.storage().0.len(), method, || {
                if compact::utf8_len(text) > MAX_BYTES as u64 {
                    return Err(Error::too_long());
                }
                read(&text.to_utf8())
            })
        } else if request.is_instance_of::<PyByteArray>()
            || request.is_instance_of::<PyMemoryView>()
        {
            let (owner, range) = storage::frozen(request)?;
            read_bytes(&owner.as_bytes()[range])
        } else {
            return Ok(None);
        };
        Ok(Some(answer?))
    }

    /// `None` if `root` is not a container.
    fn open_objects<R: Send>(
        self,
        root: &Bound<PyAny>,
        converter: &'static Converter,
        may_abridge: bool,
        work: &(impl Fn(&Request) -> Result<R> + Sync),
    ) -> Result<Option<R>> {
        if may_abridge
            && let Some(messages) = Messages::of(root)
            && messages.is_worth_looking_up()
        {
            return self
                .open_history(root, &messages, converter, work)
                .map(Some);
        }
        objects::with_converter(root.as_borrowed(), converter, |objects, size| {
            if !matches!(objects.tree().root().kind(), Kind::Object | Kind::Array) {
                return Ok(None);
            }
            let read = || self.read(objects.tree().root(), work);
            detached_if_long(root.py(), size, self.method, read).map(Some)
        })
    }

    #[inline(never)]
    fn open_history<R: Send>(
        self,
        root: &Bound<PyAny>,
        messages: &Messages,
        converter: &'static Converter,
        work: &(impl Fn(&Request) -> Result<R> + Sync),
    ) -> Result<R> {
        let read = |objects: &Objects, size, search: &mut Search| {
            let read = || self.read_searched(objects.tree().root(), size, search, work);
            detached_if_long(root.py(), size, self.method, read)
        };
        let (root, mut search) = (root.as_borrowed(), Search::new());
        let abridged = messages.search(self.scope(), converter, &mut search);
        let answer = abridged.transpose().map(|abridgement| {
            objects::with_abridged(root, converter, &abridgement?, |objects, size| {
                read(objects, size, &mut search)
            })
        });
        match answer {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(error)) if error.is_foreign() => return Err(error),
            // If the objects have a fault, the whole walk meets it again and can give its path.
            Some(Err(_)) => search.start_again(),
            None => {}
        }
        objects::with_converter(root, converter, |objects, size| {
            read(objects, size, &mut search)
        })
    }
}
