//! When merging may start from a whole character instead of its bytes.
//!
//! The bytes of a character that is a token merge into that token, unless an earlier merge joins
//! its first or last part to a neighbour. Such a merge needs a certain byte next to the character,
//! which is here called a rival. With no rival beside it, the character is sure to form. Every
//! merge that uses the character ranks later, so forming it first changes nothing.

use std::collections::HashMap;

use super::class::decode;
use super::index::filled;
use super::tables::{Spellings, Token};

/// Few tokens are one character beyond the Basic Multilingual Plane, so those start as bytes.
const CODES: usize = 1 << 16;

pub struct Characters {
    /// Each code point's place in `entries`. Entry 0 is for all that are not tokens.
    index: Box<[u16; CODES]>,
    entries: Vec<(Token, Rivals)>,
}

/// A token's rivals on each side, as sets with a bit for each value of a byte's low bits. Another
/// byte with the same low bits is taken for a rival too, which costs only speed.
#[derive(Clone, Copy, Default)]
struct Rivals {
    before: u64,
    after: u32,
}

impl Characters {
    pub fn new(merges: impl Iterator<Item = (Token, Token, Token)>, spellings: &Spellings) -> Self {
        let mut index = filled(0);
        let mut entries = vec![Default::default()];
        // For each token that may be part of a character, its rivals in the merges so far.
        let mut parts = HashMap::<Token, Rivals>::new();
        for (left, right, merged) in merges {
            let (left_bytes, right_bytes) = (spellings.get(left), spellings.get(right));
            if is_part(right_bytes) {
                parts.entry(right).or_default().before |=
                    before_bit(left_bytes[left_bytes.len() - 1]);
            }
            if is_part(left_bytes) {
                parts.entry(left).or_default().after |= after_bit(right_bytes[0]);
            }
            if !(is_part(left_bytes) && is_part(right_bytes)) {
                continue;
            }
            let rivals = Rivals {
                before: parts[&left].before,
                after: parts[&right].after,
            };
            let bytes = spellings.get(merged);
            if is_part(bytes) {
                parts.insert(merged, rivals);
            } else if bytes.len() < 4 && str::from_utf8(bytes).is_ok() {
                index[decode(bytes, 0).0 as usize] = entries.len() as u16;
                entries.push((merged, rivals));
            }
        }
        Self { index, entries }
    }

    /// The token that the character `code` is sure to become between these two bytes.
    #[inline(always)]
    pub fn token(&self, before: Option<u8>, code: u32, after: Option<u8>) -> Option<Token> {
        let place = *self.index.get(code as usize)?;
        let (token, rivals) = self.entries[usize::from(place)];
        let contested = (rivals.before & before.map_or(0, before_bit) != 0)
            | (rivals.after & after.map_or(0, after_bit) != 0);
        (place != 0 && !contested).then_some(token)
    }
}

/// Whether these bytes are some, but not all, of a character of two or three bytes.
fn is_part(bytes: &[u8]) -> bool {
    matches!(bytes, [0x80..0xF0] | [0x80..0xC0 | 0xE0..0xF0, 0x80..0xC0])
}

fn before_bit(byte: u8) -> u64 {
    1_u64.wrapping_shl(byte.into())
}

fn after_bit(byte: u8) -> u32 {
    1_u32.wrapping_shl(byte.into())
}
