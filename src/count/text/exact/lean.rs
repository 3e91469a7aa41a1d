//! Exact counts of small samples, from an index a tenth the size of [`super::tables::Tables`].
//!
//! A fast count needs these for the margin of repeated text, and must not cost its caller the time
//! and memory of a whole vocabulary. Such text has few distinct pieces, so plain merging will do.
//! With this index the first such count takes 4 ms and 3 MB; with the full one, 26 ms and 12 MB.

use super::index::{SLOTS, filled, mix};
use super::long::{self, Merges};
use super::tables::{NONE, Token, merge_at, read_merges};
use super::{Vocabulary, split};
use crate::count::text::words::WordCache;

const CACHED_PIECES: usize = 4096;

pub struct LeanTables {
    file: &'static [u8],
    /// A hash table of the merged tokens, by the pair that makes each. The pair is in `file`.
    merged: Box<[Token; SLOTS]>,
    recent: WordCache,
}

impl LeanTables {
    pub fn new(file: &'static [u8]) -> Self {
        let mut merged: Box<[Token; SLOTS]> = filled(NONE);
        for (left, right, token) in read_merges(file) {
            let vacant = slots(left, right).find(|&slot| merged[slot] == NONE);
            merged[vacant.expect("there are more slots than merges")] = token;
        }
        let recent = WordCache::new(CACHED_PIECES);
        LeanTables {
            file,
            merged,
            recent,
        }
    }

    pub fn count(&self, vocabulary: Vocabulary, text: &str) -> u64 {
        let (text, mut start, mut tokens) = (text.as_bytes(), 0, 0);
        let recent = self.recent.scoped();
        while start < text.len() {
            let piece = &text[start..split::piece_end(vocabulary, text, start)];
            tokens += recent.long(piece).get_or_make(|| long::count(self, piece));
            start += piece.len();
        }
        tokens
    }
}

impl Merges for LeanTables {
    fn of_tokens(&self, left: Token, right: Token) -> Token {
        slots(left, right)
            .map(|slot| self.merged[slot])
            .find(|&token| token == NONE || merge_at(self.file, token) == (left, right))
            .unwrap_or(NONE)
    }
}

/// The slots where a pair's token may be, in the order in which they are tried.
fn slots(left: Token, right: Token) -> impl Iterator<Item = usize> {
    let hash = mix(left.into(), right.into()) as usize;
    // An odd stride visits every slot.
    let stride = (hash / SLOTS % SLOTS) | 1;
    (0..SLOTS).map(move |n| hash.wrapping_add(n.wrapping_mul(stride)) % SLOTS)
}
