//! The counting loop: cut a batch of pieces, look each up whole, merge those that are not tokens.

use super::ascii::{Masks, WIDTH};
use super::lanes::{self, Lanes, MAX_PLACES, Symbols};
use super::tables::{Key, Tables};
use super::{Vocabulary, long, split};

/// The most pieces in a batch.
const BATCH: usize = 256;

#[inline(always)]
pub fn count(
    vocabulary: Vocabulary,
    tables: &Tables,
    text: &str,
    masks: impl Fn(&[u8; WIDTH]) -> Masks,
) -> u64 {
    let text = text.as_bytes();
    let mut merger = Merger::new(tables);
    let mut whole = 0;
    // Piece `n` of a batch is `text[cuts[n]..cuts[n + 1]]`.
    let mut cuts = [0; BATCH + 1];
    let mut missed = [0; BATCH];
    while cuts[0] < text.len() {
        let pieces = cut(vocabulary, text, &mut cuts, &masks);
        let mut misses = 0;
        for (n, &[start, end]) in cuts[..=pieces].array_windows().enumerate() {
            let key = Key::new(text, start, end);
            missed[misses % BATCH] = n as u8;
            misses += usize::from(!tables.is_short_token(key) | (end - start > Key::BYTES));
        }
        whole += (pieces - misses) as u64;
        for &n in &missed[..misses] {
            merger.push(text, cuts[usize::from(n)], cuts[usize::from(n) + 1]);
        }
        cuts[0] = cuts[pieces];
    }
    whole + merger.finish()
}

/// Writes the ends of the pieces that follow `cuts[0]`, and returns how many.
#[inline(always)]
fn cut(
    vocabulary: Vocabulary,
    text: &[u8],
    cuts: &mut [usize; BATCH + 1],
    masks: impl Fn(&[u8; WIDTH]) -> Masks,
) -> usize {
    let (mut at, mut pieces) = (cuts[0], 0);
    while at < text.len() && pieces + WIDTH <= BATCH {
        let mut ends = match text[at..].first_chunk::<WIDTH>() {
            Some(block) if block[..4].is_ascii() => masks(block).piece_ends(vocabulary),
            _ => 0,
        };
        if ends == 0 {
            at = split::piece_end(vocabulary, text, at);
            pieces += 1;
            cuts[pieces] = at;
            continue;
        }
        let (found, last) = (ends.count_ones() as usize, ends.ilog2() as usize);
        // Writing too many is cheaper than a loop whose length cannot be predicted.
        for group in cuts[pieces + 1..][..WIDTH].as_chunks_mut::<16>().0 {
            for cut in group {
                *cut = at + ends.trailing_zeros() as usize;
                ends &= ends.wrapping_sub(1);
            }
            if ends == 0 {
                break;
            }
        }
        (at, pieces) = (at + last, pieces + found);
    }
    pieces
}

/// Sends each piece to the cheapest kind of merging that can take it.
struct Merger<'a> {
    tables: &'a Tables,
    symbols: Symbols,
    narrow: Lanes<{ Key::BYTES }>,
    wide: Lanes<MAX_PLACES>,
    tokens: u64,
}

impl<'a> Merger<'a> {
    #[inline(always)]
    fn new(tables: &'a Tables) -> Self {
        Self {
            tables,
            symbols: [0; _],
            narrow: Lanes::default(),
            wide: Lanes::default(),
            tokens: 0,
        }
    }

    #[inline(always)]
    fn push(&mut self, text: &[u8], start: usize, end: usize) {
        let (tables, piece) = (self.tables, &text[start..end]);
        let key = Key::new(text, start, end);
        if piece.len() < Key::BYTES && key.ascii_len() == piece.len() {
            self.narrow.push_bytes(tables, key, piece.len());
        } else if piece.len() > Key::BYTES && tables.is_long_token(piece) {
            self.tokens += 1;
        } else {
            match lanes::spell(tables, piece, &mut self.symbols) {
                Some(len @ ..Key::BYTES) => self.narrow.push(tables, &self.symbols[..len]),
                Some(len) => self.wide.push(tables, &self.symbols[..len]),
                None => self.tokens += long::count(tables, piece),
            }
        }
    }

    #[inline(always)]
    fn finish(self) -> u64 {
        self.tokens + self.narrow.finish(self.tables) + self.wide.finish(self.tables)
    }
}
