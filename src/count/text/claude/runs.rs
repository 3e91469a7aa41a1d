//! Cuts normalised text into runs, and writes the markers around them.
//!
//! A word always has a start and an end marker. A run of signs has one only on a side where it
//! touches a space. A single space between an end marker and a start marker is left out.

use super::Version;
use super::case::mark_word;
use super::class::{Class, Kind};
use super::pieces::{Pieces, WORD_END, WORD_START};
use crate::count::text::words::{Word, Words};
use crate::scratch::Scratch;
use crate::simd;

/// A [`key`] is read whole, so this many bytes must follow the start of each.
pub const PADDING: usize = size_of::<u128>();
/// Marks the key of a whole gap between two words, which may not cost what its bytes cost elsewhere.
const GAP: u128 = 1 << (u128::BITS - 1);
const BLOCK: usize = 64;
/// A text of so many bytes will read much of the trie and of the recent words.
const WORTH_WARMING: usize = 16 << 10;

/// Characters of one kind, side by side.
#[derive(Clone, Copy)]
struct Run {
    kind: Kind,
    start: usize,
    end: usize,
    /// Whether its first and its last character take a marker for a space beside them.
    sign_first: bool,
    sign_last: bool,
}

struct Counter<'a> {
    version: Version,
    pieces: &'a Pieces,
    recent: Words<'a>,
    text: &'a [u8],
    /// Marked text that is not yet counted, because a piece may join it to the next run.
    pending: &'a mut Vec<u8>,
    tokens: u64,
}

/// `text` is normalised, and followed by [`PADDING`] NULs.
pub fn count(version: Version, text: &[u8]) -> u64 {
    let pieces = version.pieces();
    if text.len() >= WORTH_WARMING {
        pieces.warm();
    }
    let counter = Counter {
        version,
        pieces,
        recent: pieces.recent.scoped(),
        text,
        pending: &mut Scratch::take(),
        tokens: 0,
    };
    counter.count()
}

impl Counter<'_> {
    /// Only an apostrophe before a word changes its count. So the text is cut before words, and most
    /// stretches take two look-ups: one for the word, and one for the gap up to the next word.
    fn count(mut self) -> u64 {
        let (text, len) = (self.text, self.text.len() - PADDING);
        let mut start = 0;
        for offset in (0..len).step_by(BLOCK) {
            let mut cuts = before_words(&text[offset..]);
            while cuts != 0 {
                let end = offset + cuts.trailing_zeros() as usize + 1;
                self.stretch(start, end);
                (start, cuts) = (end, cuts & (cuts - 1));
            }
        }
        self.runs(start, len);
        self.tokens
    }

    #[inline]
    fn stretch(&mut self, start: usize, end: usize) {
        let gap = start + ascii_letters(&self.text[start..]);
        // A word may go on past those letters.
        if start == 0 || gap - start == PADDING || !self.text[gap].is_ascii() {
            return self.runs(start, end);
        }
        self.word(start, gap);
        let Some(key) = key(&self.text[gap..], end - gap) else {
            return self.runs(gap, end);
        };
        let place = self.recent.short(key | GAP);
        if let Some(tokens) = place.get() {
            self.tokens += tokens;
            return;
        }
        let before = self.tokens;
        self.runs(gap, end);
        place.put(self.tokens - before);
    }

    /// Counts `text[start..end]` a run at a time. `start` is the start of the text, the start of a
    /// word, or the end of an ASCII word.
    #[inline(never)]
    fn runs(&mut self, start: usize, end: usize) {
        let text = self.text;
        let mut run = Run::at(text, start);
        let mut after_space = start == 0 && self.version.follows_space();
        if after_space && text[0] != b' ' && !run.starts_with_marker_after_space(text) {
            // The space before the text is then a marker of its own. Only a numeral can join it.
            match run.kind {
                Kind::Numeral => self.pending.push(WORD_START),
                _ => self.tokens += 1,
            }
        }
        let (mut after_sign, mut after_end_marker) = (false, start > 0);
        while run.start < end {
            let mut next = Run::at(text, run.end);
            match run.kind {
                Kind::Letter => {
                    self.word(run.start, run.end);
                    after_end_marker = true;
                }
                Kind::Blank => {
                    let left_out = after_end_marker
                        && run.bytes(text) == b" "
                        && next.starts_with_marker_after_space(text);
                    if !left_out {
                        self.blanks(run);
                    }
                }
                _ if !after_sign && run.is_apostrophe(text) && next.is_contraction(text) => {
                    // The apostrophe stands in for the start marker.
                    self.pending.extend(&text[run.start..next.end]);
                    self.pending.push(WORD_END);
                    (run, next) = (next, Run::at(text, next.end));
                    after_end_marker = true;
                }
                _ => {
                    let before_one_space = text[run.end] == b' ' && text[run.end + 1] != b' ';
                    after_end_marker = run.sign_last && before_one_space;
                    if after_space && run.starts_with_marker_after_space(text) {
                        self.pending.push(WORD_START);
                    }
                    self.pending.extend(run.bytes(text));
                    if after_end_marker {
                        self.pending.push(WORD_END);
                    }
                }
            }
            // The only pieces that span two runs end in punctuation, as `².` does.
            if !self.pending.is_empty() && next.kind != Kind::Punctuation {
                self.count_pending();
            }
            (after_space, after_sign) = (text[run.end - 1] == b' ', run.sign_last);
            run = next;
        }
    }

    #[inline(always)]
    fn word(&mut self, start: usize, end: usize) {
        let place = key(&self.text[start..], end - start).map(|key| self.recent.short(key));
        let known = place.and_then(Word::get);
        self.tokens += known.unwrap_or_else(|| self.new_word(&self.text[start..end], place));
    }

    #[inline(never)]
    fn new_word(&mut self, word: &[u8], place: Option<Word>) -> u64 {
        mark_word(word, self.version, self.pending);
        let count = self.pieces.fewest(self.pending);
        self.pending.clear();
        if let Some(place) = place {
            place.put(count);
        }
        count
    }

    /// No piece holds two kinds of blank.
    #[inline]
    fn blanks(&mut self, run: Run) {
        let same = |a: &u8, b: &u8| a == b || (a & b) >= 0x80;
        for blanks in run.bytes(self.text).chunk_by(same) {
            self.tokens += match *blanks {
                [_] => 1,
                [blank @ ..0x80, ..] => self.pieces.repeated(blank, blanks.len()),
                _ => self.pieces.fewest(blanks),
            };
        }
    }

    #[inline]
    fn count_pending(&mut self) {
        let len = self.pending.len();
        self.tokens += if len == 1 {
            1
        } else {
            self.pending.extend([0; PADDING]);
            let count = || self.pieces.fewest(&self.pending[..len]);
            key(self.pending, len)
                .map_or_else(count, |key| self.recent.short(key).get_or_make(count))
        };
        self.pending.clear();
    }
}

impl Run {
    #[inline]
    fn at(text: &[u8], start: usize) -> Run {
        let (first, mut end) = Class::read(text, start);
        let kind = first.kind();
        if kind == Kind::Letter {
            return Run::word_at(text, start);
        }
        let takes_selectors = matches!(kind, Kind::Symbol | Kind::Numeral);
        let (mut last, mut mixed) = (first, false);
        while last.kind() != Kind::End {
            let (class, next) = Class::read(text, end);
            if class.kind() != kind {
                if !(takes_selectors && class.is_selector()) {
                    break;
                }
                mixed = true;
            }
            if kind == Kind::Numeral {
                mixed |= class.is_decimal() != first.is_decimal();
            }
            (last, end) = (class, next);
        }
        // Numerals take markers only where all are digits, or none is.
        let unmarked = kind == Kind::Numeral && mixed;
        Run {
            kind,
            start,
            end,
            sign_first: first.is_sign() && !unmarked,
            sign_last: last.is_sign() && (!unmarked || last.is_selector()),
        }
    }

    #[inline]
    fn word_at(text: &[u8], start: usize) -> Run {
        let mut end = start + ascii_letters(&text[start..]);
        let mut sign_last = false;
        while let (class, next) = Class::read(text, end)
            && class.kind() == Kind::Letter
        {
            (sign_last, end) = (class.is_sign(), next);
        }
        Run {
            kind: Kind::Letter,
            start,
            end,
            sign_first: false,
            sign_last,
        }
    }

    #[inline]
    fn bytes(self, text: &[u8]) -> &[u8] {
        &text[self.start..self.end]
    }

    #[inline]
    fn is_apostrophe(self, text: &[u8]) -> bool {
        self.bytes(text) == b"'"
    }

    fn is_contraction(self, text: &[u8]) -> bool {
        matches!(
            self.bytes(text),
            b"s" | b"t" | b"d" | b"m" | b"ll" | b"re" | b"ve"
        )
    }

    /// An apostrophe that opens a word is the one sign that takes no start marker.
    #[inline]
    fn starts_with_marker_after_space(self, text: &[u8]) -> bool {
        let opens_word =
            || self.is_apostrophe(text) && Class::read(text, self.end).0.kind() == Kind::Letter;
        self.kind == Kind::Letter || self.sign_first && !opens_word()
    }
}

/// How many of the first 16 bytes are ASCII letters in a row. A loop would mispredict each end.
#[inline]
fn ascii_letters(padded: &[u8]) -> usize {
    let bytes: &[u8; PADDING] = padded.first_chunk().expect("the text is padded");
    let others = bytes.map(|byte| u8::from(!is_ascii_letter(byte)).wrapping_neg());
    u128::from_le_bytes(others).trailing_zeros() as usize / 8
}

/// Unlike the library's test, this has no branch.
#[inline]
fn is_ascii_letter(byte: u8) -> bool {
    (byte | 0x20).wrapping_sub(b'a') < 26
}

/// A bit for each of the first [`BLOCK`] bytes that has an ASCII letter after it, and is itself ASCII
/// but neither a letter nor an apostrophe.
#[inline]
fn before_words(text: &[u8]) -> u64 {
    let mut padded = [0; BLOCK + 1];
    let view = text.first_chunk().unwrap_or_else(|| {
        padded[..text.len()].copy_from_slice(text);
        &padded
    });
    let mut flags = [0; BLOCK];
    for (at, flag) in flags.iter_mut().enumerate() {
        let is_letter = |at: usize| is_ascii_letter(view[at]);
        let stands_apart = view[at].is_ascii() & !is_letter(at) & (view[at] != b'\'');
        *flag = u8::from(stands_apart & is_letter(at + 1)) << 7;
    }
    simd::top_two_bits(&flags)[0]
}

/// The first `len` bytes of `padded` as a number, if there are at most 15. The rest of the number is
/// NULs, which no normalised text holds.
#[inline]
fn key(padded: &[u8], len: usize) -> Option<u128> {
    static MASKS: [u128; PADDING] = {
        let (mut masks, mut len) = ([0; _], 0);
        while len < PADDING {
            masks[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        masks
    };
    Some(u128::from_le_bytes(*padded.first_chunk()?) & MASKS.get(len)?)
}
