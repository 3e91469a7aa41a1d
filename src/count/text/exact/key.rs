//! Short pieces as numbers, which compare and hash in a few instructions.

use super::index::mix;
use crate::simd::rarely;

/// A short piece as a number. Its bytes are inverted and padded with zeros, which is unambiguous
/// because UTF-8 has no byte 0xFF.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(u128);

impl Key {
    pub const BYTES: usize = 16;
    /// The key of no piece: it starts with padding, but is not all padding.
    pub const VACANT: Self = Self(1 << 8);

    /// The key of `text[start..end]`. A piece that does not fit is all padding.
    #[inline(always)]
    pub fn new(text: &[u8], start: usize, end: usize) -> Self {
        const MASKS: [u128; Key::BYTES + 2] = {
            let mut masks = [0; Key::BYTES + 2];
            let mut len = 1;
            while len <= Key::BYTES {
                masks[len] = masks[len - 1] << 8 | 0xFF;
                len += 1;
            }
            masks
        };
        let bytes = if start < text.len().saturating_sub(Self::BYTES - 1) {
            u128::from_le_bytes(text[start..].as_chunks().0[0])
        } else if let Some(&last) = text.last_chunk() {
            rarely();
            u128::from_le_bytes(last) >> (8 * (start + Self::BYTES - text.len()))
        } else {
            rarely();
            let piece = text[start..end].iter();
            piece.rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte))
        };
        Self(!bytes & MASKS[(end - start).min(Self::BYTES + 1)])
    }

    /// How many of the piece's bytes are ASCII.
    #[inline(always)]
    pub fn ascii_len(self) -> usize {
        (self.0 & u128::from_le_bytes([0x80; Self::BYTES])).count_ones() as usize
    }

    /// The piece, padded with 0xFF.
    #[inline(always)]
    pub fn bytes(self) -> [u8; Self::BYTES] {
        (!self.0).to_le_bytes()
    }

    #[inline(always)]
    pub fn number(self) -> u128 {
        self.0
    }

    #[inline(always)]
    pub fn hash(self) -> u64 {
        mix(self.0 as u64, (self.0 >> 64) as u64)
    }
}
