//! Byte-pair merging of many short pieces side by side.
//!
//! A step makes one merge in each unfinished piece. It has no branch that depends on the text, so
//! the processor runs ahead into the next pieces while one waits for memory.

use super::class::decode;
use super::tables::{Key, NONE, Tables, Token};

/// How many pieces are merged together.
const BATCH: usize = 64;
const PLACE_BITS: u32 = 6;
const NO_MERGE: u32 = NONE << PLACE_BITS;

/// The most places that a lane can have. One is kept for an end marker.
pub const MAX_PLACES: usize = 1 << PLACE_BITS;

/// The tokens that a piece starts as. There is room for one character past the widest lane.
pub type Symbols = [Token; MAX_PLACES + 4];

/// Writes the tokens that `piece` starts as and returns how many, if they fit in a lane.
#[inline(always)]
pub fn spell(tables: &Tables, piece: &[u8], symbols: &mut Symbols) -> Option<usize> {
    let (mut at, mut len, mut before) = (0, 0, None);
    while at < piece.len() && len < MAX_PLACES {
        let (code, width) = decode(piece, at);
        let end = at + width;
        if width == 1 {
            symbols[len] = code;
            len += 1;
        } else if let Some(token) = tables
            .characters
            .token(before, code, piece.get(end).copied())
        {
            symbols[len] = token;
            len += 1;
        } else {
            for &byte in &piece[at..end] {
                symbols[len] = byte.into();
                len += 1;
            }
        }
        (at, before) = (end, Some(piece[end - 1]));
    }
    (len < MAX_PLACES).then_some(len)
}

/// One piece of fewer than `N` tokens.
struct Lane<const N: usize> {
    /// What each token would merge into with the next, above its place. The least goes first.
    merges: [u32; N],
    /// The last is always [`NONE`], and stands both after the last token and before the first.
    tokens: [Token; N],
    /// A bit for each place that is still in use.
    live: u64,
}

impl<const N: usize> Lane<N> {
    const END: u64 = 1 << (N - 1);

    #[inline(always)]
    fn best(&self) -> u32 {
        self.merges
            .iter()
            .fold(u32::MAX, |best, &merge| best.min(merge))
    }

    #[inline(always)]
    fn apply(&mut self, tables: &Tables, merge: u32) {
        let (token, place) = (merge >> PLACE_BITS, merge as usize % N);
        let earlier = self.live & ((1 << place) - 1);
        let later = self.live & !1 << place;
        let beyond = later & later.wrapping_sub(1);
        let previous = 63_usize.wrapping_sub(earlier.leading_zeros() as usize) % N;
        let next = beyond.trailing_zeros() as usize % N;

        self.live ^= later ^ beyond;
        self.tokens[place] = token;
        self.merges[later.trailing_zeros() as usize % N] = NO_MERGE;
        self.merges[previous] = placed(tables.merge(self.tokens[previous], token), previous);
        self.merges[place] = placed(tables.merge(token, self.tokens[next]), place);
    }
}

#[inline(always)]
fn placed(token: Token, place: usize) -> u32 {
    token << PLACE_BITS | place as u32
}

/// Pieces of fewer than `N` tokens that wait to be merged.
#[derive(Default)]
pub struct Lanes<const N: usize> {
    waiting: Vec<Lane<N>>,
    tokens: u64,
}

impl Lanes<{ Key::BYTES }> {
    /// Adds a piece that starts as its `len` bytes.
    #[inline(always)]
    pub fn push_bytes(&mut self, tables: &Tables, key: Key, len: usize) {
        let bytes = key.bytes();
        let lane = self.open(tables, len);
        // The key's padding merges with nothing.
        for place in 0..Key::BYTES - 1 {
            lane.tokens[place] = bytes[place].into();
            lane.merges[place] = placed(tables.merge_bytes(bytes[place], bytes[place + 1]), place);
        }
    }
}

impl<const N: usize> Lanes<N> {
    /// Adds a piece that starts as `symbols`.
    #[inline(always)]
    pub fn push(&mut self, tables: &Tables, symbols: &[Token]) {
        let lane = self.open(tables, symbols.len());
        lane.tokens[0] = symbols[0];
        for (place, &[left, right]) in symbols.array_windows().enumerate() {
            lane.tokens[place + 1] = right;
            lane.merges[place] = placed(tables.merge(left, right), place);
        }
    }

    /// The number of tokens in all the pieces.
    #[inline(always)]
    pub fn finish(mut self, tables: &Tables) -> u64 {
        if !self.waiting.is_empty() {
            self.run(tables);
        }
        self.tokens
    }

    #[inline(always)]
    fn open(&mut self, tables: &Tables, len: usize) -> &mut Lane<N> {
        if self.waiting.len() == BATCH {
            self.run(tables);
        }
        self.tokens += len as u64;
        let live = ((1 << len) - 1) | Lane::<N>::END;
        self.waiting.push_mut(Lane {
            merges: [NO_MERGE; N],
            tokens: [NONE; N],
            live,
        })
    }

    #[inline(always)]
    fn run(&mut self, tables: &Tables) {
        let mut busy: [u8; BATCH] = std::array::from_fn(|lane| lane as u8);
        let mut merges = [NO_MERGE; BATCH];
        let mut count = self.waiting.len();
        while count > 0 {
            for n in 0..std::mem::take(&mut count) {
                let lane = busy[n];
                let merge = self.waiting[usize::from(lane)].best();
                (busy[count], merges[count]) = (lane, merge);
                count += usize::from(merge < NO_MERGE);
            }
            for (&lane, &merge) in busy[..count].iter().zip(&merges) {
                self.waiting[usize::from(lane)].apply(tables, merge);
            }
            self.tokens -= count as u64;
        }
        self.waiting.clear();
    }
}
