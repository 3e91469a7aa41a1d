//! Python objects as compact JSON.

use pyo3::Borrowed;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::storage;
use super::walk::{Str, Visitor};
use crate::error::Result;
use crate::input::compact::{self, Output};
use crate::input::{Kind, Number};

pub struct Compact<O>(pub O);

impl<O: Output> Visitor for Compact<O> {
    const STRICT: bool = true;

    #[inline]
    fn literal(&mut self, kind: Kind) -> Result<()> {
        compact::literal(kind, &mut self.0);
        Ok(())
    }

    #[inline]
    fn number(&mut self, number: Number) -> Result<()> {
        compact::number(number, &mut self.0);
        Ok(())
    }

    #[inline(always)]
    fn text(&mut self, text: Str) -> Result<()> {
        self.0.string(storage::text(text));
        Ok(())
    }

    fn bytes(&mut self, bytes: Borrowed<PyBytes>) -> Result<()> {
        self.0.bytes(bytes.as_bytes());
        Ok(())
    }

    #[inline(always)]
    fn key(&mut self, key: Str) {
        self.0.string(storage::text(key));
        self.0.raw(b":");
    }

    #[inline(always)]
    fn open(&mut self, kind: Kind) -> Result<usize> {
        self.0.raw(if kind == Kind::Object { b"{" } else { b"[" });
        Ok(0)
    }

    #[inline(always)]
    fn comma(&mut self) {
        self.0.raw(b",");
    }

    #[inline(always)]
    fn close(&mut self, kind: Kind, _: usize) {
        self.0.raw(if kind == Kind::Object { b"}" } else { b"]" });
    }
}
