//! A vocabulary, and the fewest of its pieces that spell a string.

use super::trie::Trie;
use crate::count::text::words::WordCache;

// Markers are written as control bytes, which normalised text does not hold.
pub const WORD_START: u8 = 1;
pub const WORD_END: u8 = 2;
pub const CAPITAL: u8 = 3;
pub const ALL_CAPS: u8 = 4;

/// Every piece is shorter than this, since one byte holds its length.
const LONGEST: usize = 256;
/// From this many bytes on, comparing them is quicker than following them through the trie again.
const LONG_READ: usize = 8;
const BLANKS: [u8; 3] = *b" \n\t";
const TABULATED_BLANKS: usize = 65;
/// These take 256 KiB.
const CACHED_WORDS: usize = 32 << 10;

pub struct Pieces {
    /// The counts of recent words, and of the gaps between them.
    pub recent: WordCache,
    /// Each single byte is a piece.
    trie: Trie,
    /// The count of a run of each of [`BLANKS`], by its length. Indentation is common, and slow
    /// to match, since a dozen pieces end at each of its bytes.
    blanks: [[u8; TABULATED_BLANKS]; BLANKS.len()],
}

impl Pieces {
    /// `data/vocab/README.md` gives the format of `file`.
    pub fn new(file: &[u8]) -> Self {
        let mut rest = file.strip_prefix(b"pieces1\n").expect("a known format");
        let listed = std::iter::from_fn(|| {
            let len = *rest.split_off_first()?;
            rest.split_off(..usize::from(len))
        });
        let mut pieces = Pieces {
            recent: WordCache::new(CACHED_WORDS),
            trie: Trie::new(listed, file.len()),
            blanks: [[0; _]; _],
        };
        pieces.blanks = BLANKS.map(|blank| {
            std::array::from_fn(|len| pieces.fewest(&[blank; TABULATED_BLANKS][..len]) as u8)
        });
        pieces
    }

    pub fn warm(&self) {
        self.trie.warm();
        self.recent.warm();
    }

    pub fn fewest(&self, marked: &[u8]) -> u64 {
        match marked.len() {
            ..64 => self.fewest_in_short(marked),
            _ => self.fewest_in_long(marked),
        }
    }

    /// Each round sets a bit for each place that one more piece can reach. It starts from the
    /// furthest place, which usually reaches the end without trying the others.
    fn fewest_in_short(&self, marked: &[u8]) -> u64 {
        let end = 1_u64 << marked.len();
        let (mut reached, mut done, mut count) = (1_u64, 0, 0);
        while reached < end {
            let mut starts = reached & !done;
            (done, count) = (reached, count + 1);
            while starts != 0 && reached < end {
                let start = starts.ilog2() as usize;
                starts ^= 1 << start;
                self.trie.prefixes(&marked[start..], |len, is_piece| {
                    reached |= u64::from(is_piece) << (start + len);
                });
            }
        }
        count
    }

    fn fewest_in_long(&self, marked: &[u8]) -> u64 {
        // The fewest pieces yet found to spell each of the next prefixes.
        let mut fewest = [u32::MAX; LONGEST];
        fewest[0] = 0;
        // The pieces that were found last, and the bytes that were read to find them.
        let (mut lengths, mut found, mut read) = ([0_u8; LONGEST], 0, &marked[..0]);
        for start in 0..marked.len() {
            // In a long run of one byte, every start has the same pieces.
            let rest = &marked[start..];
            if read.len() < LONG_READ || !rest.starts_with(read) {
                let mut depth = 0;
                found = 0;
                self.trie.prefixes(rest, |len, is_piece| {
                    (lengths[found], depth) = (len as u8, len);
                    found += usize::from(is_piece);
                });
                read = &rest[..rest.len().min(depth + 1)];
            }
            let count = std::mem::replace(&mut fewest[start % LONGEST], u32::MAX) + 1;
            for &len in &lengths[..found] {
                let best = &mut fewest[(start + usize::from(len)) % LONGEST];
                *best = count.min(*best);
            }
        }
        fewest[marked.len() % LONGEST].into()
    }

    /// The count of `len` copies of `byte`.
    #[inline]
    pub fn repeated(&self, byte: u8, len: usize) -> u64 {
        let counts = BLANKS.iter().position(|&blank| blank == byte);
        match counts.and_then(|index| self.blanks[index].get(len)) {
            Some(&count) => count.into(),
            None => self.fewest(&vec![byte; len]),
        }
    }
}
