//! A request's values in document order, 16 bytes each.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::thread::LocalKey;

use super::packed::{PAGE, PackedNodes};
use crate::error::{Error, Result};
use crate::scratch::{Pooled, Scratch};

/// The first 2 MiB of nodes are not packed. Later ones are packed, which makes them slower to read,
/// so that a request of tiny values does not take many times its own size: 64 MiB of zeros take 72
/// MiB in place of 512. No request of the benchmarks is large enough to be packed.
const PLAIN: usize = 128 << 10;
/// How many nodes are packed at a time.
const BATCH: usize = 256 * PAGE;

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

/// One value. A handle is a multiple of 8 that only the source can interpret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// The handle of its key, or 0 for none.
    pub key: u64,
    /// Its handle, with its kind in the low three bits. The low half of a container's handle
    /// holds the index after its last descendant.
    pub(super) value: u64,
}

impl Node {
    #[inline(always)]
    pub fn kind(self) -> Kind {
        match self.value & 7 {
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

    #[inline(always)]
    pub fn handle(self) -> u64 {
        self.value & !7
    }

    /// The index after this node, which is at `index`, and all inside it.
    #[inline(always)]
    pub(super) fn end(self, index: usize) -> usize {
        if self.is_container() {
            self.value as u32 as usize >> 3
        } else {
            index + 1
        }
    }

    #[inline(always)]
    fn is_container(self) -> bool {
        matches!(self.kind(), Kind::Array | Kind::Object)
    }
}

thread_local! {
    static NODES: RefCell<Vec<Vec<Node>>> = const { RefCell::new(Vec::new()) };
}

impl Pooled for Node {
    const POOL: &'static LocalKey<RefCell<Vec<Vec<Self>>>> = &NODES;
}

pub struct Tape {
    /// The first [`PLAIN`] nodes, then those that wait to be packed.
    nodes: Scratch<Node>,
    /// How many nodes `nodes` takes before it must grow or be packed.
    room: usize,
    packed: PackedNodes,
    /// By index, the end of each container that was packed before it closed.
    late_ends: BTreeMap<usize, u64>,
}

impl Tape {
    #[inline]
    pub fn empty() -> Self {
        let nodes = Scratch::take();
        Tape {
            room: nodes.capacity(),
            nodes,
            packed: PackedNodes::default(),
            late_ends: BTreeMap::new(),
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.nodes.len() + self.packed.len()
    }

    /// Appends a node and returns its index.
    #[inline(always)]
    pub fn push(&mut self, key: u64, kind: Kind, handle: u64) -> Result<usize> {
        if self.nodes.len() == self.room {
            self.make_room()?;
        }
        let (index, value) = (self.len(), handle | kind.code());
        self.nodes.push(Node { key, value });
        Ok(index)
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        let len = self.nodes.len();
        let made = if len == PLAIN + BATCH {
            let packed = self.packed.extend(&self.nodes[PLAIN..]);
            packed.map(|()| self.nodes.truncate(PLAIN))
        } else {
            let room = (2 * len).clamp(256, PLAIN + BATCH);
            let grown = self.nodes.try_reserve_exact(room - len);
            grown.map(|()| self.room = room)
        };
        made.map_err(|_| Error::too_large("the request has more values than memory can hold"))
    }

    /// Ends the container at `index`, whose handle has a low half of 0.
    #[inline(always)]
    pub fn close(&mut self, index: usize) {
        let end = (self.len() as u64) << 3;
        let place = match index.checked_sub(PLAIN) {
            None => index,
            Some(later) if later >= self.packed.len() => index - self.packed.len(),
            Some(_) => return self.close_packed(index, end),
        };
        assert!(self.nodes[place].is_container());
        self.nodes[place].value |= end;
    }

    #[cold]
    fn close_packed(&mut self, index: usize, end: u64) {
        self.late_ends.insert(index, end);
    }

    /// The nodes that can be read by their index alone: in most requests, all of them.
    #[inline(always)]
    pub(super) fn plain(&self) -> &[Node] {
        &self.nodes[..self.nodes.len().min(PLAIN)]
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Node {
        if index < PLAIN {
            self.nodes[index]
        } else {
            self.get_late(index)
        }
    }

    /// A node past the [`Tape::plain`] ones.
    #[cold]
    pub(super) fn get_late(&self, index: usize) -> Node {
        if index - PLAIN >= self.packed.len() {
            return self.nodes[index - self.packed.len()];
        }
        let mut node = self.packed.get(index - PLAIN);
        if node.is_container() && node.end(index) == 0 {
            node.value |= self.late_ends.get(&index).unwrap_or(&0);
        }
        node
    }

    #[inline(always)]
    pub fn range(&self, indices: Range<usize>) -> impl Iterator<Item = Node> {
        let late = indices.start.max(PLAIN)..indices.end;
        let plain = &self.nodes[indices.start.min(PLAIN)..indices.end.min(PLAIN)];
        (plain.iter().copied()).chain(late.map(|index| self.get_late(index)))
    }
}

impl Kind {
    /// The inverse of [`Node::kind`].
    #[inline(always)]
    pub(super) fn code(self) -> u64 {
        match self {
            Kind::Null => 0,
            Kind::False => 1,
            Kind::True => 2,
            Kind::Number => 3,
            Kind::Text => 4,
            Kind::Bytes => 5,
            Kind::Array => 6,
            Kind::Object => 7,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_nodes_read_as_they_were_pushed() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tape, mut expected, mut open) = (Tape::empty(), Vec::new(), Vec::new());
        let total = PLAIN + 3 * BATCH + 100;
        while expected.len() < total || !open.is_empty() {
            if (expected.len() >= total || rng.u8(..5) == 0)
                && let Some(index) = open.pop()
            {
                tape.close(index);
                let end = (expected.len() as u64) << 3;
                let Node { value, .. } = &mut expected[index];
                *value |= end;
                continue;
            }
            // Each stretch has handles of its own width.
            let mut handle = || (rng.u64(..) >> (expected.len() / 500 % 64)) & !7;
            let (key, handle) = (handle(), handle());
            let (kind, handle) = match rng.u8(..4) {
                0 => (Kind::Array, handle << 32),
                _ => (Kind::Text, handle),
            };
            let index = tape.push(key, kind, handle).unwrap();
            open.extend((kind == Kind::Array).then_some(index));
            let value = handle | kind.code();
            expected.push(Node { key, value });
        }
        assert!(!tape.late_ends.is_empty());
        assert!(tape.range(0..tape.len()).eq(expected));
    }
}
