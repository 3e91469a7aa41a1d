//! The pieces of a vocabulary as a trie, in one hash table of edges.
//!
//! Even a fast count may need it, for the margin of repeated text, so it must be cheap to build. An
//! Aho-Corasick automaton takes ten times the time and memory, and is no quicker on words.

use crate::simd;

/// A node is known by the slot of the edge that leads to it.
type Node = u32;

const ROOT: Node = 1 << 20;
const VACANT: u32 = 0;
const ENDS_PIECE: u32 = 1;

pub struct Trie {
    /// Each is the [`edge`] to the slot's node, plus [`ENDS_PIECE`] if that is a whole piece.
    slots: Box<[u32]>,
    shift: u32,
}

/// Never [`VACANT`], since a NUL can only be a piece on its own.
#[inline]
fn edge(parent: Node, byte: u8) -> u32 {
    parent << 9 | u32::from(byte) << 1
}

impl Trie {
    /// `bytes` is at least the total length of `pieces`.
    pub fn new<'a>(pieces: impl Iterator<Item = &'a [u8]>, bytes: usize) -> Self {
        let len = bytes.next_power_of_two();
        assert!(len <= ROOT as usize);
        let mut trie = Trie {
            slots: vec![VACANT; len].into(),
            shift: u32::BITS - len.ilog2(),
        };
        for piece in pieces {
            let mut node = ROOT;
            for &byte in piece {
                let slot = trie.slot(edge(node, byte));
                trie.slots[slot] |= edge(node, byte);
                node = slot as Node;
            }
            trie.slots[node as usize] |= ENDS_PIECE;
        }
        trie
    }

    pub fn warm(&self) {
        simd::warm(&self.slots, u32::clone);
    }

    /// Visits the length of each prefix of `text` that begins some piece, and says whether that
    /// prefix is a whole piece.
    #[inline]
    pub fn prefixes(&self, text: &[u8], mut visit: impl FnMut(usize, bool)) {
        // The only pieces that begin inside a character are single bytes.
        if text.first().is_some_and(|&first| first & 0xC0 == 0x80) {
            return visit(1, true);
        }
        let mut node = ROOT;
        for (at, &byte) in text.iter().enumerate() {
            let slot = self.slot(edge(node, byte));
            if self.slots[slot] == VACANT {
                return;
            }
            visit(at + 1, self.slots[slot] & ENDS_PIECE != 0);
            node = slot as Node;
        }
    }

    /// The slot that holds `edge`, or else the vacant one where it would go.
    #[inline]
    fn slot(&self, edge: u32) -> usize {
        let mut slot = (edge.wrapping_mul(0x9E37_79B1) >> self.shift) as usize;
        while self.slots[slot] & !ENDS_PIECE != edge && self.slots[slot] != VACANT {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }
}
