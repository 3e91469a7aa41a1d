//! A request's values in document order, each a handle on the source's own storage.

use super::Text;
use crate::error::{Fault, Result};
use crate::scratch::Scratch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    False,
    True,
    Number,
    Text,
    /// Python's `bytes`, which SDKs send as base64.
    Bytes,
    Array,
    Object,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
    /// An integer of this many characters, too many for [`Number::Int`].
    Huge(usize),
}

/// What a source's handles mean. A handle is a multiple of 8.
pub trait Store: Sync {
    /// A key or a string.
    fn text(&self, handle: u64) -> Text<'_>;
    /// [`Text::word`] in one call, for the many keys that are only compared.
    fn word(&self, handle: u64) -> &[u8] {
        self.text(handle).word()
    }
    fn bytes(&self, handle: u64) -> &[u8];
    fn number(&self, handle: u64) -> Number;
}

/// Each node is a key's handle (0 for none), then a handle with the kind in its low bits. A
/// container's handle is the index of the node after its last descendant.
pub struct Tape(Scratch<[u64; 2]>);

impl Tape {
    #[inline]
    pub fn empty() -> Self {
        Tape(Scratch::take())
    }

    /// Appends a node and returns its index.
    #[inline(always)]
    pub fn push(&mut self, key: u64, kind: Kind, handle: u64) -> Result<usize> {
        let index = self.0.len();
        if index == self.0.capacity() {
            self.grow()?;
        }
        self.0.push([key, handle | kind as u64]);
        Ok(index)
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let more = (self.0.len() / 2).max(256);
        let grown = self.0.try_reserve_exact(more);
        grown.map_err(|_| Fault::too_large("the request has more values than memory can hold"))
    }

    /// Ends the container at `index`, which was pushed with a handle of 0.
    #[inline(always)]
    pub fn close(&mut self, index: usize) {
        self.0[index][1] |= (self.0.len() as u64) << 3;
    }

    #[inline(always)]
    pub(super) fn nodes(&self) -> &[[u64; 2]] {
        &self.0
    }

    /// Visits the handle of every key, string and bytes value.
    #[inline]
    pub fn each_text(&self, mut visit: impl FnMut(u64)) {
        for &[key, value] in self.nodes() {
            if key != 0 {
                visit(key);
            }
            if matches!(Kind::of(value), Kind::Text | Kind::Bytes) {
                visit(value & !7);
            }
        }
    }
}

impl Kind {
    #[inline(always)]
    pub(super) fn of(value: u64) -> Self {
        match value & 7 {
            0 => Kind::Null,
            1 => Kind::False,
            2 => Kind::True,
            3 => Kind::Number,
            4 => Kind::Text,
            5 => Kind::Bytes,
            6 => Kind::Array,
            _ => Kind::Object,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Kind::Null => "null",
            Kind::False | Kind::True => "a boolean",
            Kind::Number => "a number",
            Kind::Text => "a string",
            Kind::Bytes => "bytes",
            Kind::Array => "a list",
            Kind::Object => "an object",
        }
    }
}
