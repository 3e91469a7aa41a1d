//! Cuts normalised text into runs, and writes the markers around them.
//!
//! A word always has a start and an end marker. A run of signs has one only on a side where it
//! touches a space. A single space between an end marker and a start marker is left out.

use super::Version;
use super::case::mark_word;
use super::class::{Class, Kind};
use super::pieces::{Pieces, WORD_END, WORD_START};
use super::recent::{PADDING, Recent};
use crate::scratch::Scratch;
use crate::simd;

const BLOCK: usize = 64;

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
    recent: Recent<'a>,
    text: &'a [u8],
    /// Marked text that is not yet counted, because a piece may join it to the next run.
    pending: &'a mut Vec<u8>,
    tokens: u64,
}

/// `text` is normalised, and followed by [`PADDING`] NULs.
pub fn count(version: Version, text: &[u8]) -> u64 {
    Recent::with(version, |recent| {
        let counter = Counter {
            version,
            pieces: version.pieces(),
            recent,
            text,
            pending: &mut Scratch::take(),
            tokens: 0,
        };
        counter.count()
    })
}

impl Counter<'_> {
    /// Nothing before a space bears on the count of a word after it. So the text is cut there, and
    /// a short stretch, such as `word, `, is looked up whole.
    fn count(mut self) -> u64 {
        let (text, len) = (self.text, self.text.len() - PADDING);
        let mut start = 0;
        for offset in (0..len).step_by(BLOCK) {
            let mut cuts = spaces_before_letters(&text[offset..]);
            while cuts != 0 {
                let end = offset + cuts.trailing_zeros() as usize + 1;
                self.stretch(start, end);
                (start, cuts) = (end, cuts & (cuts - 1));
            }
        }
        self.runs(start, len);
        self.tokens
    }

    /// The space at its end is no part of its key, so that a lone word has one entry and not two.
    #[inline]
    fn stretch(&mut self, start: usize, end: usize) {
        let key = self.recent.key(&self.text[start..], end - start - 1);
        let Some(key) = key.filter(|_| start > 0) else {
            return self.runs(start, end);
        };
        if let Some(tokens) = self.recent.get(key) {
            self.tokens += tokens;
        } else {
            let before = self.tokens;
            self.runs(start, end);
            // Of a prompt, no more than a single word may outlive the call.
            let word = self.text[start..end].trim_ascii_end();
            if !word.iter().any(u8::is_ascii_whitespace) {
                self.recent.put(key, self.tokens - before);
            }
        }
    }

    #[inline(never)]
    fn runs(&mut self, start: usize, end: usize) {
        let text = self.text;
        let mut run = Run::at(text, start);
        let mut after_space = start > 0 || self.version.follows_space();
        if after_space && text[start] != b' ' && !run.starts_with_marker_after_space(text) {
            // The space before the text is then a marker of its own. Only a numeral can join it.
            match run.kind {
                Kind::Numeral => self.pending.push(WORD_START),
                _ => self.tokens += 1,
            }
        }
        let (mut after_sign, mut after_end_marker) = (false, false);
        while run.start < end {
            let mut next = Run::at(text, run.end);
            match run.kind {
                Kind::Letter => {
                    self.word(run);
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

    #[inline]
    fn word(&mut self, run: Run) {
        let (padded, len) = (&self.text[run.start..], run.end - run.start);
        self.tokens += self.recent.get_or_count(padded, len, || {
            mark_word(&padded[..len], self.version, self.pending);
            let count = self.pieces.fewest(self.pending);
            self.pending.clear();
            count
        });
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
            self.recent.get_or_count(self.pending, len, count)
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
    let each = |byte: u8| u128::from_le_bytes([byte; PADDING]);
    let bytes = u128::from_le_bytes(*padded.first_chunk().expect("the text is padded"));
    let small = bytes & each(0x7F) | each(0x20);
    // Each sum carries into a byte's top bit where the byte has reached the bound.
    let letters = (small + each(0x80 - b'a')) & !(small + each(0x7F - b'z')) & !bytes;
    (!letters & each(0x80)).trailing_zeros() as usize / 8
}

/// A bit for each of the first [`BLOCK`] bytes that is a space with an ASCII letter after it.
#[inline]
fn spaces_before_letters(text: &[u8]) -> u64 {
    let mut padded = [0; BLOCK + 1];
    let window = text.first_chunk().unwrap_or_else(|| {
        padded[..text.len()].copy_from_slice(text);
        &padded
    });
    let mut flags = [0; BLOCK];
    for (at, flag) in flags.iter_mut().enumerate() {
        let is_letter = (window[at + 1] | 0x20).wrapping_sub(b'a') < 26;
        *flag = u8::from((window[at] == b' ') & is_letter) << 7;
    }
    simd::top_two_bits(&flags)[0]
}
