//! Sends each piece that is not a short token to the cheapest kind of merging that can take it.

use super::class::decode;
use super::key::Key;
use super::lanes::{Lanes, MAX_PLACES};
use super::long;
use super::tables::{Tables, Token};

/// The tally has a slot for each so many bytes of text, up to a size that stays in cache.
const BYTES_PER_SLOT: usize = 64;
const MAX_SLOTS: usize = 1024;
/// Too little recurs in a shorter text to pay for a tally.
const MIN_TALLIED: usize = 512;

pub struct Merger<'a> {
    tables: &'a Tables,
    /// Recent short ASCII pieces and how often each came. A name that recurs is merged once.
    tally: Vec<(Key, u64)>,
    narrow: Lanes<{ Key::BYTES }>,
    wide: Lanes<MAX_PLACES>,
    /// The tokens that a piece starts as. There is room for one character past the widest lane.
    symbols: [Token; MAX_PLACES + 4],
    tokens: u64,
}

impl<'a> Merger<'a> {
    #[inline(always)]
    pub fn new(tables: &'a Tables, text_len: usize) -> Self {
        let slots = match text_len {
            ..MIN_TALLIED => 0,
            _ => (text_len / BYTES_PER_SLOT)
                .next_power_of_two()
                .min(MAX_SLOTS),
        };
        Self {
            tables,
            tally: vec![(Key::VACANT, 0); slots],
            narrow: Lanes::default(),
            wide: Lanes::default(),
            symbols: [0; _],
            tokens: 0,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, piece: &[u8], key: Key) {
        let tables = self.tables;
        if piece.len() < Key::BYTES && key.ascii_len() == piece.len() {
            let (due, copies) = self.tally(key);
            if copies > 0 {
                self.narrow.push_bytes(tables, due, copies);
            }
        } else if piece.len() > Key::BYTES && tables.is_long_token(piece) {
            self.tokens += 1;
        } else {
            match self.spell(piece) {
                len @ ..Key::BYTES => self.narrow.push(tables, &self.symbols, len),
                len @ ..MAX_PLACES => self.wide.push(tables, &self.symbols, len),
                _ => self.tokens += long::count(tables, piece),
            }
        }
    }

    #[inline(always)]
    pub fn finish(&mut self) -> u64 {
        for &(key, copies) in &self.tally {
            if copies > 0 {
                self.narrow.push_bytes(self.tables, key, copies);
            }
        }
        self.tokens + self.narrow.finish(self.tables) + self.wide.finish(self.tables)
    }

    /// Notes one more copy of `key`. Returns what the tally has no room for, which may be 0 copies.
    #[inline(always)]
    fn tally(&mut self, key: Key) -> (Key, u64) {
        let slot = key.hash() as usize & self.tally.len().wrapping_sub(1);
        match self.tally.get_mut(slot) {
            Some((held, copies)) if *held == key => {
                *copies += 1;
                (key, 0)
            }
            Some(entry) => std::mem::replace(entry, (key, 1)),
            None => (key, 1),
        }
    }

    /// Writes the tokens that `piece` starts as, until no lane could take them. Returns how many.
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
