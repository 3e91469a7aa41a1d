//! Holds Python objects to the limit on size, in time linear in the objects that exist, however
//! often they are referred to.

use std::collections::HashMap;

use pyo3::Borrowed;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::compact::Compact;
use super::walk::{self, Converter, Object, Str, Visitor, Walk};
use crate::error::{Error, ErrorKind, MAX_BYTES, Result};
use crate::input::compact::Length;
use crate::input::{Kind, Number};

/// The bytes of `root` as JSON, or an error if they are too many. Any other fault ends the
/// measuring early. The main walk then finds that fault, and gives its path.
pub fn check(root: Object, converter: &'static Converter) -> Result<u64> {
    let mut walk = Walk::unchecked(
        root,
        SizeCheck {
            json: Compact(Length(0)),
            known: HashMap::new(),
        },
    );
    walk.converter = converter;
    match walk.value(root, 0) {
        Err(error) if matches!(error.kind(), ErrorKind::Foreign(_)) => Err(error),
        _ => walk.visitor.within_limit().map(|()| walk.visitor.json.0.0),
    }
}

struct SizeCheck {
    json: Compact<Length>,
    /// The sizes of shared objects, by address. Each is held, so that its address is not reused.
    known: HashMap<usize, (u64, Py<PyAny>)>,
}

impl SizeCheck {
    fn within_limit(&self) -> Result<()> {
        if self.json.0.0 > MAX_BYTES as u64 {
            Err(Error::too_long())
        } else {
            Ok(())
        }
    }
}

impl Visitor for SizeCheck {
    fn literal(&mut self, kind: Kind) -> Result<()> {
        self.json.literal(kind)
    }

    fn number(&mut self, number: Number) -> Result<()> {
        self.json.number(number).and_then(|()| self.within_limit())
    }

    fn text(&mut self, text: Str) -> Result<()> {
        self.json.text(text).and_then(|()| self.within_limit())
    }

    fn bytes(&mut self, bytes: Borrowed<PyBytes>) -> Result<()> {
        self.json.bytes(bytes).and_then(|()| self.within_limit())
    }

    fn key(&mut self, key: Str) {
        self.json.key(key);
    }

    fn open(&mut self, kind: Kind) -> Result<usize> {
        self.json.open(kind)
    }

    fn comma(&mut self) {
        self.json.comma();
    }

    fn close(&mut self, kind: Kind, mark: usize) {
        self.json.close(kind, mark);
    }

    fn nested(
        walk: &mut Walk<Self>,
        object: Object,
        visit: impl FnOnce(&mut Walk<Self>) -> Result<()>,
    ) -> Result<()> {
        let (address, before) = (object.as_ptr() as usize, walk.visitor.json.0.0);
        if !walk::is_shared(object) {
            visit(walk)?;
        } else if let Some(&(size, _)) = walk.visitor.known.get(&address) {
            walk.visitor.json.0.0 += size;
        } else {
            visit(walk)?;
            let size = walk.visitor.json.0.0 - before;
            walk.visitor
                .known
                .insert(address, (size, object.to_owned().unbind()));
        }
        walk.visitor.within_limit()
    }
}
