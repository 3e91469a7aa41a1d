//! A response that is made of Python objects, read in place and only where the core wants it.

use std::cell::RefCell;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::error::{Error, ErrorKind, MAX_DEPTH};
use crate::gateway::reply::{KnownKeys, Scanner, TreeReader, is_echo};
use crate::python::walk::pydantic::Fields;
use crate::python::walk::{Converter, each_member};
use crate::python::{size, storage};

pub static RESPONSES: Converter = Converter::new("tokguard._responses");

/// An object that is referred to many times is read that many times. After this much work, in bytes
/// of text and [`VALUE_WORK`] for each value, the walk stops to check the size of the whole.
const UNCHECKED_WORK: usize = 8 << 20;
const VALUE_WORK: usize = 64;

thread_local! {
    static KNOWN_KEYS: RefCell<KnownKeys> = const { RefCell::new(KnownKeys::EMPTY) };
}

/// The members of a dict or a pydantic model. A model's own serialisers are not run, since they warn
/// or fail on a stream's partial events.
#[inline]
pub fn members_of<'py>(object: &Bound<'py, PyAny>) -> Option<Fields<'py>> {
    match object.cast::<PyDict>() {
        Ok(dict) => Some(Fields {
            declared: dict.clone(),
            extra: None,
        }),
        Err(_) => Fields::of(object),
    }
}

/// One level of any other object, as a built-in type; Python's `None` if it has no JSON form.
pub fn plain<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let plain = PLAIN.import(object.py(), "tokguard._responses", "plain")?;
    plain.call1((object,))
}

/// Reads one event or response, whose members are `members`.
pub fn read(scanner: &mut Scanner, event: &Bound<PyAny>, members: &Fields) -> PyResult<()> {
    if let Some(kind) = members.declared.get_item(intern!(event.py(), "type"))?
        && let Ok(kind) = kind.cast::<PyString>()
        && is_echo(storage::text(kind.as_borrowed()).word())
    {
        return Ok(());
    }
    let mut walk = Walk {
        reader: scanner.tree_reader(),
        size: SizeLimit::new(event),
    };
    walk.members(members, 0)
}

/// Keeps a walk to the limits that a request has.
pub struct SizeLimit<'a, 'py> {
    root: &'a Bound<'py, PyAny>,
    work_left: usize,
}

impl<'a, 'py> SizeLimit<'a, 'py> {
    pub fn new(root: &'a Bound<'py, PyAny>) -> Self {
        SizeLimit {
            root,
            work_left: UNCHECKED_WORK,
        }
    }

    /// Counts one value at `depth` that holds `bytes` of text.
    #[inline]
    pub fn spend(&mut self, bytes: usize, depth: usize) -> PyResult<()> {
        self.work_left = self.work_left.saturating_sub(VALUE_WORK + bytes);
        if self.work_left == 0 || depth > MAX_DEPTH {
            self.check(depth)?;
        }
        Ok(())
    }

    #[cold]
    fn check(&mut self, depth: usize) -> PyResult<()> {
        if depth > MAX_DEPTH {
            return Err(about_a_response(Error::too_deep()).into());
        }
        let bytes = size::check(self.root.as_borrowed(), &RESPONSES).map_err(about_a_response)?;
        self.work_left = bytes as usize * VALUE_WORK + UNCHECKED_WORK;
        Ok(())
    }
}

/// Rewords an error about a request's size.
pub fn about_a_response(error: Error) -> Error {
    match error.kind() {
        ErrorKind::TooLarge { .. } => Error::too_large(
            "the response is over 256 MiB as JSON, is over 200 levels deep, or holds a cycle",
        ),
        _ => error,
    }
}

struct Walk<'a, 'py> {
    reader: TreeReader<'a>,
    size: SizeLimit<'a, 'py>,
}

impl Walk<'_, '_> {
    fn value(&mut self, value: &Bound<PyAny>, depth: usize) -> PyResult<()> {
        if let Ok(text) = value.cast::<PyString>() {
            let text = storage::text(text.as_borrowed());
            self.reader.text(text);
            return self.size.spend(text.unit_count(), depth);
        }
        self.size.spend(0, depth)?;
        if let Ok(list) = value.cast::<PyList>() {
            return self.items(list.iter(), depth);
        } else if let Ok(truth) = value.cast::<PyBool>() {
            self.reader
                .word(if truth.is_true() { b"true" } else { b"false" });
        } else if value.is_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(int) => self.reader.word(itoa::Buffer::new().format(int).as_bytes()),
                Err(_) => self.float(value.extract().unwrap_or(f64::MAX)),
            }
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            return self.items(tuple.iter(), depth);
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            self.reader.bytes(bytes.as_bytes());
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            self.float(float.value());
        } else if value.is_none() {
        } else if let Some(members) = members_of(value) {
            return self.members(&members, depth);
        } else if let Ok(float) = value.cast::<PyFloat>() {
            self.float(float.value());
        } else {
            return self.value(&plain(value)?, depth + 1);
        }
        Ok(())
    }

    fn float(&mut self, float: f64) {
        self.reader
            .word(zmij::Buffer::new().format(float).as_bytes());
    }

    fn items<'py>(
        &mut self,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        depth: usize,
    ) -> PyResult<()> {
        self.reader.open(false);
        for item in items {
            if item.is_exact_instance_of::<PyFloat>() && !self.reader.wants_numbers() {
                break;
            }
            self.value(&item, depth + 1)?;
        }
        self.reader.close();
        Ok(())
    }

    fn members(&mut self, members: &Fields, depth: usize) -> PyResult<()> {
        self.reader.open(true);
        self.dict(&members.declared, depth)?;
        if let Some(extras) = members.extra.as_ref().filter(|extras| !extras.is_empty()) {
            self.dict(extras, depth)?;
        }
        self.reader.close();
        Ok(())
    }

    fn dict(&mut self, dict: &Bound<PyDict>, depth: usize) -> PyResult<()> {
        each_member(dict, |key, value| {
            // Hashing an exact `str` runs no other code, so `value` is still valid after `wants`.
            if !value.is_none()
                && let Ok(key) = key.cast_exact::<PyString>()
                && self.wants(key)?
            {
                self.value(&value.to_owned(), depth + 1)?;
            }
            Ok(())
        })
    }

    #[inline]
    fn wants(&mut self, key: Borrowed<PyString>) -> PyResult<bool> {
        let (text, hash) = (storage::text(key), key.hash()? as u64);
        Ok(KNOWN_KEYS.with_borrow_mut(|known| self.reader.member(text, hash, known)))
    }
}
