//! Python objects as a source: a tape whose handles are the strings themselves.
//!
//! The tape holds a reference to each string, so it is a snapshot that no change to the caller's
//! containers can reach, and it can be read while other threads run Python.

#![allow(unsafe_code)]

use pyo3::types::PyBytes;
use pyo3::{Borrowed, ffi};

use super::storage;
use super::walk::{Object, Str, Visitor, Walk};
use crate::error::Result;
use crate::input::{Document, Kind, Number, Store, Tape, Text};

/// Marks a number's handle as an index into the list of those too wide to be their own handle.
const LISTED: u64 = 8;

/// It must be dropped while the thread is attached, which [`with`] sees to.
pub struct Objects {
    tape: Tape,
    numbers: Vec<Number>,
    /// The key of the next value, already held; 0 for none.
    key: u64,
}

/// Lays `root` out, and hands it to `read` with the work that that took.
#[inline]
pub fn with<R>(root: Object, read: impl FnOnce(&Objects, usize) -> Result<R>) -> Result<R> {
    let mut walk = Walk::new(
        root,
        Objects {
            tape: Tape::empty(),
            numbers: Vec::new(),
            key: 0,
        },
    );
    walk.value(root, 0)?;
    read(&walk.visitor, walk.work())
}

impl Objects {
    #[inline]
    pub fn document(&self) -> Document<'_> {
        Document::new(&self.tape, self)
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

impl Drop for Objects {
    fn drop(&mut self) {
        // SAFETY: each of these handles owns one reference, and the thread is attached.
        let release = |handle: u64| unsafe { ffi::Py_DECREF(handle as *mut ffi::PyObject) };
        self.tape.each_text(release);
        if self.key != 0 {
            release(self.key);
        }
    }
}

impl Store for Objects {
    #[inline]
    fn text(&self, handle: u64) -> Text<'_> {
        // SAFETY: the handle of a key or a string is a `str` that the walk read and the tape holds.
        unsafe { storage::text_at(handle as *mut ffi::PyObject) }
    }

    fn bytes(&self, handle: u64) -> &[u8] {
        let bytes = handle as *mut ffi::PyObject;
        // SAFETY: this handle is a `bytes` that the tape holds, and its contents never change.
        unsafe {
            std::slice::from_raw_parts(
                ffi::PyBytes_AS_STRING(bytes).cast(),
                ffi::Py_SIZE(bytes) as usize,
            )
        }
    }

    fn number(&self, handle: u64) -> Number {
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
        self.push(kind, 0).map(drop)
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
        self.push(kind, 0)
    }

    #[inline(always)]
    fn comma(&mut self) {}

    #[inline(always)]
    fn close(&mut self, _: Kind, mark: usize) {
        self.tape.close(mark);
    }
}
