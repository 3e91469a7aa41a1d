//! Byte-pair merging of many short pieces side by side.
//!
//! A step makes one merge in each unfinished piece, and has no branch that depends on the text.
//! The pairs that it forms are looked up together afterwards, so that their cache misses overlap.

use super::key::Key;
use super::tables::{NONE, PairProbe, Tables, Token};
use crate::count::text::words::Word;

/// How many pieces are merged together.
const BATCH: usize = 64;
const PLACE_BITS: u32 = 6;
const NO_MERGE: u32 = NONE << PLACE_BITS;

/// The most places that a row can have. One is kept for an end marker.
pub const MAX_PLACES: usize = 1 << PLACE_BITS;

/// One piece of fewer than `N` tokens, which is not itself a token.
struct Row<'a, const N: usize> {
    /// What each token would merge into with the next, with its place in the low bits. The least
    /// of these is the next merge to make.
    merges: [u32; N],
    /// The last is always [`NONE`], and stands both after the last token and before the first.
    tokens: [Token; N],
    /// A bit for each place that is still in use.
    live: u64,
    /// How many tokens it has, once the merge that was found last is made.
    len: u64,
    /// Where its count is to be kept.
    word: Word<'a>,
}

impl<const N: usize> Row<'_, N> {
    const END: u64 = 1 << (N - 1);

    #[inline(always)]
    fn best(&self) -> u32 {
        self.merges.iter().fold(u32::MAX, |a, &b| a.min(b))
    }

    /// Whether one more merge leaves two tokens at most. Those two cannot merge, because the piece
    /// is not a token.
    #[inline(always)]
    fn is_last_step(&self) -> bool {
        (self.live ^ Self::END).count_ones() <= 3
    }

    /// Makes a merge. Returns the places of the new token and its neighbours, in order.
    #[inline(always)]
    fn apply(&mut self, merge: u32) -> [usize; 3] {
        let place = merge as usize % N;
        let earlier = self.live & ((1 << place) - 1);
        let later = self.live & !1 << place;
        let beyond = later & later.wrapping_sub(1);

        self.live ^= later ^ beyond;
        self.tokens[place] = merge >> PLACE_BITS;
        self.merges[later.trailing_zeros() as usize % N] = NO_MERGE;
        let previous = 63_usize.wrapping_sub(earlier.leading_zeros() as usize);
        [previous % N, place, beyond.trailing_zeros() as usize % N]
    }
}

#[inline(always)]
fn placed(token: Token, place: usize) -> u32 {
    token << PLACE_BITS | place as u32
}

/// A pair that is being looked up, and where its merge belongs.
#[derive(Clone, Copy)]
struct Pending {
    probe: PairProbe,
    row: u8,
    place: u8,
}

impl Pending {
    #[inline(always)]
    fn new(tables: &Tables, pair: [Token; 2], row: usize, place: usize) -> Self {
        Self {
            probe: tables.probe_pair(pair),
            row: row as u8,
            place: place as u8,
        }
    }
}

/// Pieces of fewer than `N` tokens that wait to be merged.
#[derive(Default)]
pub struct Batch<'a, const N: usize> {
    rows: Vec<Row<'a, N>>,
    pending: Vec<Pending>,
    tokens: u64,
}

impl<'a> Batch<'a, { Key::BYTES }> {
    /// Adds a piece that starts as its bytes.
    #[inline(always)]
    pub fn push_bytes(&mut self, tables: &Tables, key: Key, word: Word<'a>) {
        let bytes = key.bytes();
        let index = self.open(tables, key.ascii_len(), word);
        let row = &mut self.rows[index];
        // The key's padding merges with nothing.
        for place in 0..Key::BYTES - 1 {
            row.tokens[place] = bytes[place].into();
            row.merges[place] = placed(tables.merge_bytes(bytes[place], bytes[place + 1]), place);
        }
    }
}

impl<'a, const N: usize> Batch<'a, N> {
    /// Adds a piece that starts as the first `len` of `symbols`.
    #[inline(always)]
    pub fn push(&mut self, tables: &Tables, symbols: &[Token], len: usize, word: Word<'a>) {
        let index = self.open(tables, len, word);
        // Copying a fixed length is quicker, and the places past `len` are never read.
        self.rows[index].tokens[..N - 1].copy_from_slice(&symbols[..N - 1]);
        self.pending.reserve(len.max(BATCH));
        for (place, &pair) in symbols[..len].array_windows().enumerate() {
            self.pending.push(Pending::new(tables, pair, index, place));
        }
    }

    /// The number of tokens in all the pieces.
    #[inline(always)]
    pub fn finish(&mut self, tables: &Tables) -> u64 {
        if !self.rows.is_empty() {
            self.run(tables);
        }
        self.tokens
    }

    #[inline(always)]
    fn open(&mut self, tables: &Tables, len: usize, word: Word<'a>) -> usize {
        if self.rows.len() == BATCH {
            self.run(tables);
        }
        self.rows.reserve(BATCH - self.rows.len());
        self.rows.push(Row {
            merges: [NO_MERGE; N],
            tokens: [NONE; N],
            live: ((1 << len) - 1) | Row::<N>::END,
            len: len as u64,
            word,
        });
        self.rows.len() - 1
    }

    #[inline(always)]
    fn run(&mut self, tables: &Tables) {
        let rows = &mut self.rows[..];
        let mut busy: [u8; BATCH] = std::array::from_fn(|row| row as u8);
        let mut merges = [NO_MERGE; BATCH];
        let mut count = rows.len();
        while count > 0 {
            for pair in self.pending.drain(..) {
                let place = usize::from(pair.place) % N;
                rows[usize::from(pair.row)].merges[place] =
                    placed(tables.merged(pair.probe), place);
            }
            for n in 0..std::mem::take(&mut count) {
                let index = busy[n % BATCH];
                let row = &mut rows[usize::from(index)];
                let merge = row.best();
                let merges_now = merge < NO_MERGE;
                row.len -= u64::from(merges_now);
                (busy[count % BATCH], merges[count % BATCH]) = (index, merge);
                count += usize::from(merges_now & !row.is_last_step());
            }
            self.pending.reserve(2 * count);
            for (&index, &merge) in busy[..count].iter().zip(&merges) {
                let index = usize::from(index);
                let row = &mut rows[index];
                let [previous, place, next] = row.apply(merge);
                for (left, right) in [(previous, place), (place, next)] {
                    let pair = [row.tokens[left], row.tokens[right]];
                    self.pending.push(Pending::new(tables, pair, index, left));
                }
            }
        }
        for row in rows {
            row.word.put(row.len);
            self.tokens += row.len;
        }
        self.rows.clear();
    }
}
