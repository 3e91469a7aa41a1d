//! The cuts that [`super::split`] makes, found for 64 bytes of ASCII at once.

use super::Vocabulary;
use super::class::{self, BLANK, LOWER, NEWLINE, NUMBER, UPPER};

pub const WIDTH: usize = 64;

/// A mask for each class of byte in a block. Bit `n` stands for byte `n`.
#[derive(PartialEq, Eq, Debug)]
pub struct Masks {
    pub upper: u64,
    pub lower: u64,
    pub digit: u64,
    pub newline: u64,
    pub blank: u64,
    pub space: u64,
    pub slash: u64,
    pub apostrophe: u64,
    pub non_ascii: u64,
}

impl Masks {
    /// The scalar twin of the routine in [`super::simd`].
    #[cfg_attr(target_arch = "aarch64", allow(dead_code))]
    #[inline(always)]
    pub fn new(block: &[u8; WIDTH]) -> Self {
        let classes = block.map(|byte| {
            if byte.is_ascii() {
                class::of(byte.into())
            } else {
                0
            }
        });
        Self {
            upper: mask(&classes, |class| class == UPPER),
            lower: mask(&classes, |class| class == LOWER),
            digit: mask(&classes, |class| class == NUMBER),
            newline: mask(&classes, |class| class == NEWLINE),
            blank: mask(&classes, |class| class == BLANK),
            space: mask(block, |byte| byte == b' '),
            slash: mask(block, |byte| byte == b'/'),
            apostrophe: mask(block, |byte| byte == b'\''),
            non_ascii: mask(block, |byte| !byte.is_ascii()),
        }
    }

    /// Where pieces end, in a block that starts with a piece.
    ///
    /// Stops short of whatever needs more than the masks: text that is not ASCII, a possible
    /// contraction, or white space that may run on past the block.
    #[inline(always)]
    pub fn piece_ends(&self, vocabulary: Vocabulary) -> u64 {
        let o200k = vocabulary == Vocabulary::O200k;
        let letter = self.upper | self.lower;
        let white = self.newline | self.blank;
        let other = !(letter | self.digit | white);

        // Line ends after punctuation belong to it. An addition carries from the first to the last.
        let trailing = self.newline | if o200k { self.slash } else { 0 };
        let first_trailing = self.newline & after(other);
        let trailer =
            (trailing.wrapping_add(first_trailing) ^ trailing) & trailing | first_trailing;
        let punctuation = run_starts(other & !trailer) & !after(self.space);

        let mut words = run_starts(letter) & !after(self.blank | punctuation);
        if o200k {
            words |= self.upper & after(self.lower);
        }

        let mut numbers = 0;
        let mut group = run_starts(self.digit);
        while group != 0 {
            numbers |= group;
            group = group << 3 & self.digit & self.digit << 1 & self.digit << 2;
        }

        // White space is cut after its last line end, and before its last blank.
        let mut indents = self.blank & after(self.newline);
        let mut before_newline = self.blank & before(self.newline);
        while before_newline != 0 {
            indents &= !before_newline;
            before_newline = self.blank & before(before_newline);
        }
        let spaces = run_starts(white & !trailer) | indents | self.blank & !before(white);

        let contractions = if o200k {
            // What follows the block's last byte is not known.
            self.apostrophe & after(letter) & !before(!(letter | self.non_ascii))
        } else {
            after(self.apostrophe & punctuation) & letter
        };
        let unsure = self.non_ascii | contractions;
        let anchors = !white & !unsure & unsure.wrapping_sub(1);
        let sure = u64::MAX.unbounded_shr(anchors.leading_zeros());
        (punctuation | words | numbers | spaces) & sure & !1
    }
}

#[inline(always)]
fn mask(block: &[u8; WIDTH], test: impl Fn(u8) -> bool) -> u64 {
    // Multiplying by this gathers the low bits of eight bytes in the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let flags = block.map(|byte| u8::from(test(byte)));
    let words = flags
        .as_chunks()
        .0
        .iter()
        .map(|word| u64::from_le_bytes(*word));
    words.rfold(0, |mask, word| mask << 8 | word.wrapping_mul(GATHER) >> 56)
}

fn after(mask: u64) -> u64 {
    mask << 1
}

fn before(mask: u64) -> u64 {
    mask >> 1
}

fn run_starts(mask: u64) -> u64 {
    mask & !after(mask)
}
