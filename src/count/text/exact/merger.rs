//! Sends each piece that is not a short token to the cheapest kind of merging that can take it.

use super::batch::{Batch, MAX_PLACES};
use super::class::decode;
use super::key::Key;
use super::long;
use super::tables::{Tables, Token};
use crate::count::text::words::Word;

pub struct Merger<'a> {
    tables: &'a Tables,
    narrow: Batch<'a, { Key::BYTES }>,
    wide: Batch<'a, MAX_PLACES>,
    /// The tokens that a piece starts as. There is room for one character past the widest row.
    symbols: [Token; MAX_PLACES + 4],
    tokens: u64,
}

impl<'a> Merger<'a> {
    #[inline(always)]
    pub fn new(tables: &'a Tables) -> Self {
        Self {
            tables,
            narrow: Batch::default(),
            wide: Batch::default(),
            symbols: [0; _],
            tokens: 0,
        }
    }

    /// Counts `piece`, now or later, and keeps its count as `word`.
    #[inline(always)]
    pub fn push(&mut self, piece: &[u8], key: Key, word: Word<'a>) {
        let tables = self.tables;
        let tokens = if piece.len() < Key::BYTES && key.ascii_len() == piece.len() {
            return self.narrow.push_bytes(tables, key, word);
        } else if piece.len() > Key::BYTES && tables.is_long_token(piece) {
            1
        } else {
            match self.spell(piece) {
                len @ ..Key::BYTES => return self.narrow.push(tables, &self.symbols, len, word),
                len @ ..MAX_PLACES => return self.wide.push(tables, &self.symbols, len, word),
                _ => long::count(tables, piece),
            }
        };
        word.put(tokens);
        self.tokens += tokens;
    }

    #[inline(always)]
    pub fn finish(&mut self) -> u64 {
        self.tokens + self.narrow.finish(self.tables) + self.wide.finish(self.tables)
    }

    /// Writes the tokens that `piece` starts as, until no row could take them. Returns how many.
    #[inline(always)]
    fn spell(&mut self, piece: &[u8]) -> usize {
        let (mut at, mut len, mut before) = (0, 0, None);
        while at < piece.len() && len < MAX_PLACES {
            let (code, width) = decode(piece, at);
            let end = at + width;
            let whole = match width {
                1 => Some(code),
                _ => self
                    .tables
                    .characters
                    .token(before, code, piece.get(end).copied()),
            };
            if let Some(token) = whole {
                self.symbols[len] = token;
                len += 1;
            } else {
                for &byte in &piece[at..end] {
                    self.symbols[len] = byte.into();
                    len += 1;
                }
            }
            (at, before) = (end, Some(piece[end - 1]));
        }
        len
    }
}
