//! A vocabulary, and the fewest of its pieces that spell a string.

use std::hint::select_unpredictable;

use daachorse::DoubleArrayAhoCorasick;

// Markers are written as control bytes, which normalised text does not hold.
pub const WORD_START: u8 = 1;
pub const WORD_END: u8 = 2;
pub const CAPITAL: u8 = 3;
pub const ALL_CAPS: u8 = 4;

/// Every piece is shorter than this, since one byte holds its length.
const LONGEST: usize = 256;
/// Most strings are shorter than this, and so need less room to be cleared for them.
const SHORT: usize = 32;
const BLANKS: [u8; 3] = *b" \n\t";
const TABULATED_BLANKS: usize = 65;

pub struct Pieces {
    /// Finds every piece in a string, in the order of their ends. Each single byte is a piece.
    matcher: DoubleArrayAhoCorasick<()>,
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
            Some((rest.split_off(..usize::from(len))?, ()))
        });
        let mut pieces = Pieces {
            matcher: DoubleArrayAhoCorasick::with_values(listed).expect("distinct pieces"),
            blanks: [[0; _]; _],
        };
        pieces.blanks = BLANKS.map(|blank| {
            std::array::from_fn(|len| pieces.fewest(&[blank; TABULATED_BLANKS][..len]) as u8)
        });
        pieces
    }

    pub fn fewest(&self, marked: &[u8]) -> u64 {
        match marked.len() {
            ..SHORT => self.fewest_within::<SHORT>(marked),
            _ => self.fewest_within::<LONGEST>(marked),
        }
    }

    /// No piece in `marked` is as long as `WINDOW`.
    fn fewest_within<const WINDOW: usize>(&self, marked: &[u8]) -> u64 {
        // The fewest pieces that spell each of the latest prefixes.
        let mut fewest = [0_u32; WINDOW];
        let (mut end, mut best) = (0, 0);
        for piece in self.matcher.find_overlapping_iter(marked) {
            let count = fewest[piece.start() % WINDOW] + 1;
            best = select_unpredictable(piece.end() == end, best.min(count), count);
            end = piece.end();
            fewest[end % WINDOW] = best;
        }
        best.into()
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
