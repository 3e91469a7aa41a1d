//! Python objects as a source: a tape whose handles are the strings themselves.
//!
//! The tape holds a reference to each string, so it is a snapshot that no change to the caller's
//! containers can reach, and it can be read while other threads run Python.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use pyo3::types::PyBytes;
use pyo3::{Borrowed, ffi};

use super::storage;
use super::walk::{Abridgement, Converter, Object, REQUESTS, Str, Visitor, Walk};
use crate::error::Result;
use crate::input::{Kind, Number, Source, Tape, Text, Tree};

/// Marks a number's handle as an index into the list of those too wide to be their own handle.
const LISTED: u64 = 8;

/// It must be dropped while the thread is attached, which [`with`] sees to.
pub struct Objects {
    tape: Tape,
    numbers: Vec<Number>,
    /// The key of the next value, already held; 0 for none.
    key: u64,
}

/// Lays `root` out, and hands it to `read` with the [`Walk::work`] done.
#[inline]
pub fn with<R>(root: Object, read: impl FnOnce(&Objects, usize) -> Result<R>) -> Result<R> {
    with_converter(root, &REQUESTS, read)
}

/// As [`with`], for objects that are not those of a request.
#[inline]
pub fn with_converter<R>(
    root: Object,
    converter: &'static Converter,
    read: impl FnOnce(&Objects, usize) -> Result<R>,
) -> Result<R> {
    let mut walk = Objects::walk(root, converter);
    walk.value(root, 0)?;
    read(&walk.visitor, walk.work())
}

/// As [`with_converter`], without the items that `abridgement` leaves out.
pub fn with_abridged<R>(
    root: Object,
    converter: &'static Converter,
    abridgement: &Abridgement,
    read: impl FnOnce(&Objects, usize) -> Result<R>,
) -> Result<R> {
    let mut walk = Objects::walk(root, converter);
    let work = walk.abridged(abridgement)?;
    read(&walk.visitor, work)
}

impl Objects {
    #[inline]
    fn walk<'a, 'py>(root: Object<'a, 'py>, converter: &'static Converter) -> Walk<'a, 'py, Self> {
        let objects = Objects {
            tape: Tape::empty(),
            numbers: Vec::new(),
            key: 0,
        };
        let mut walk = Walk::new(root, objects);
        walk.converter = converter;
        walk
    }

    #[inline]
    pub fn tree(&self) -> Tree<'_> {
        Tree::new(self)
    }

    /// The object at `index`, if it is of that `kind`.
    #[inline(always)]
    fn object(&self, index: usize, kind: Kind) -> Option<*mut ffi::PyObject> {
        let node = self.tape.get(index);
        (node.kind() == kind).then_some(node.handle() as *mut ffi::PyObject)
    }

    /// Appends a node that holds no object.
    #[inline(always)]
    fn push_empty(&mut self, kind: Kind) -> Result<usize> {
        assert!(!holds_object(kind));
        self.push(kind, 0)
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, handle: u64) -> Result<usize> {
        let index = self.tape.push(self.key, kind, handle)?;
        self.key = 0;
        Ok(index)
    }

    #[inline(always)]
    fn hold<T>(&mut self, kind: Kind, object: Borrowed<T>) -> Result<()> {
        self.push(kind, object.as_ptr() as u64)?;
        std::mem::forget(object.to_owned());
        Ok(())
    }
}

#[inline(always)]
fn holds_object(kind: Kind) -> bool {
    matches!(kind, Kind::Text | Kind::Bytes)
}

impl Drop for Objects {
    fn drop(&mut self) {
        // SAFETY: every key, string and bytes value on the tape owns one reference, as does the
        // key that waits for its value, and the thread is attached.
        unsafe {
            self.tape.range(0..self.tape.len()).for_each(|node| {
                ffi::Py_XDECREF(node.key as *mut ffi::PyObject);
                if holds_object(node.kind()) {
                    ffi::Py_DECREF(node.handle() as *mut ffi::PyObject);
                }
            });
            ffi::Py_XDECREF(self.key as *mut ffi::PyObject);
        }
    }
}

impl Source for Objects {
    #[inline(always)]
    fn tape(&self) -> &Tape {
        &self.tape
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Text<'_> {
        let key = NonNull::new(self.tape.get(index).key as *mut ffi::PyObject);
        // SAFETY: a key on the tape is a `str` that the walk read and the tape holds.
        key.map_or(Text::EMPTY, |key| unsafe { storage::text_at(key.as_ptr()) })
    }

    #[inline(always)]
    fn text(&self, index: usize) -> Text<'_> {
        let text = self.object(index, Kind::Text);
        // SAFETY: a value of this kind is a `str` that the walk read and the tape holds.
        text.map_or(Text::EMPTY, |text| unsafe { storage::text_at(text) })
    }

    fn bytes(&self, index: usize) -> &[u8] {
        // SAFETY: a value of this kind is a `bytes` that the tape holds, and it never changes.
        self.object(index, Kind::Bytes).map_or(&[], |bytes| unsafe {
            std::slice::from_raw_parts(
                ffi::PyBytes_AS_STRING(bytes).cast(),
                ffi::Py_SIZE(bytes) as usize,
            )
        })
    }

    fn number(&self, index: usize) -> Number {
        let handle = self.tape.get(index).handle();
        if handle & LISTED == 0 {
            Number::Int((handle >> 4).into())
        } else {
            self.numbers[(handle >> 4) as usize]
        }
    }
}

impl Visitor for Objects {
    #[inline]
    fn literal(&mut self, kind: Kind) -> Result<()> {
        self.push_empty(kind).map(drop)
    }

    #[inline]
    fn number(&mut self, number: Number) -> Result<()> {
        let handle = match number {
            Number::Int(int) if int >> 60 == 0 => (int as u64) << 4,
            _ => {
                self.numbers.push(number);
                (self.numbers.len() as u64 - 1) << 4 | LISTED
            }
        };
        self.push(Kind::Number, handle).map(drop)
    }

    #[inline(always)]
    fn text(&mut self, text: Str) -> Result<()> {
        self.hold(Kind::Text, text)
    }

    fn bytes(&mut self, bytes: Borrowed<PyBytes>) -> Result<()> {
        self.hold(Kind::Bytes, bytes)
    }

    #[inline(always)]
    fn key(&mut self, key: Str) {
        self.key = key.to_owned().into_ptr() as u64;
    }

    #[inline(always)]
    fn open(&mut self, kind: Kind) -> Result<usize> {
        self.push_empty(kind)
    }

    #[inline(always)]
    fn comma(&mut self) {}

    #[inline(always)]
    fn close(&mut self, _: Kind, mark: usize) {
        self.tape.close(mark);
    }
}
