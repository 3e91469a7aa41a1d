//! A request's values in document order, each a handle on the source's own storage.

use super::Text;
use crate::error::{Error, Result};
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

    /// Appends bytes that no other value would, for the one whose `nodes` begin at `index`.
    fn describe(&self, nodes: &[[u64; 2]], index: usize, out: &mut Vec<u8>) {
        describe_each(self, nodes, index, out);
    }
}

pub(super) fn describe_each(
    store: &(impl Store + ?Sized),
    nodes: &[[u64; 2]],
    index: usize,
    out: &mut Vec<u8>,
) {
    for &[key, value] in nodes {
        let (kind, handle) = (Kind::of(value), value & !7);
        out.push(kind as u8 | u8::from(key != 0) << 3);
        if key != 0 {
            store.text(key).describe(out);
        }
        match kind {
            Kind::Null | Kind::False | Kind::True => {}
            Kind::Text => store.text(handle).describe(out),
            Kind::Bytes => Text::Utf8(store.bytes(handle)).describe(out),
            Kind::Array | Kind::Object => out.extend(((end(value) - index) as u32).to_le_bytes()),
            Kind::Number => {
                let (form, bits) = match store.number(handle) {
                    Number::Int(int) => (0, int),
                    Number::Float(float) => (1, float.to_bits().into()),
                    Number::Huge(len) => (2, len as i128),
                };
                out.push(form);
                out.extend(bits.to_le_bytes());
            }
        }
    }
}

/// The index after a container's last descendant.
#[inline(always)]
pub(super) fn end(container: u64) -> usize {
    container as u32 as usize >> 3
}

/// Each node is a key's handle (0 for none), then a handle with the kind in its low bits. A
/// container's handle has [`end`] in its low half, and leaves the high half to the source.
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
        grown.map_err(|_| Error::too_large("the request has more values than memory can hold"))
    }

    /// Ends the container at `index`, whose handle has a low half of 0.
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
