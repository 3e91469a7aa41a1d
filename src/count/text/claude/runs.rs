//! Cuts normalised text into runs, and writes the markers around them.
//!
//! A word always has a start and an end marker. A run of signs has one only on a side where it
//! touches a space. A single space between an end marker and a start marker is left out.

use super::Version;
use super::class::{Class, Kind};
use super::pieces::{ALL_CAPS, CAPITAL, Pieces, WORD_END, WORD_START};
use super::recent::{PADDING, Recent};
use crate::scratch::Scratch;

/// The fewest letters in a word that takes the marker [`ALL_CAPS`].
const SHORTEST_ALL_CAPS: usize = 4;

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
    fn count(mut self) -> u64 {
        let text = self.text;
        let mut run = Run::at(text, 0);
        let mut after_space = self.version.follows_space();
        if after_space && text[0] != b' ' && !run.starts_with_marker_after_space(text) {
            // The space before the text is then a marker of its own. Only a numeral can join it.
            match run.kind {
                Kind::Numeral => self.pending.push(WORD_START),
                _ => self.tokens += 1,
            }
        }
        let (mut after_sign, mut after_end_marker) = (false, false);
        while run.kind != Kind::End {
            if run.kind == Kind::Letter {
                run = self.words(run);
            }
            let mut next = Run::at(text, run.end);
            match run.kind {
                Kind::Letter => after_end_marker = true,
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
        self.tokens
    }

    /// Counts the word `run`, and each that follows after one space and starts in ASCII, which is
    /// most of prose. Returns the last.
    #[inline]
    fn words(&mut self, mut run: Run) -> Run {
        loop {
            self.word(run);
            match self.text[run.end..] {
                [b' ', first, ..] if first.is_ascii_alphabetic() => {
                    run = Run::word_at(self.text, run.end + 1);
                }
                _ => return run,
            }
        }
    }

    #[inline]
    fn word(&mut self, run: Run) {
        let (padded, len) = (&self.text[run.start..], run.end - run.start);
        self.tokens += self.recent.get_or_count(padded, len, || {
            let word = str::from_utf8(&padded[..len]).expect("runs are whole characters");
            mark_word(word, self.version, self.pending);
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

/// A word that is capitalised, or all in capitals, becomes a marker and small letters. Any other
/// mixture of cases stays as it is.
fn mark_word(word: &str, version: Version, out: &mut Vec<u8>) {
    if let Some(marker) = case_marker(word, version) {
        out.extend([marker, WORD_START]);
        for letter in word.chars() {
            let small = match letter {
                'İ' | 'ϴ' => letter,
                _ => letter.to_lowercase().next().unwrap_or(letter),
            };
            out.extend(small.encode_utf8(&mut [0; 4]).as_bytes());
        }
    } else {
        out.push(WORD_START);
        out.extend(word.as_bytes());
    }
    out.push(WORD_END);
}

/// `ẞ` and `İ` do not survive a change of case and back, so they have rules of their own.
fn case_marker(word: &str, version: Version) -> Option<u8> {
    let is_upper = |letter| letter != 'İ' && Class::of(letter).is_upper();
    let all_caps = version == Version::V3
        && !word.contains(|letter| Class::of(letter).prevents_all_caps() || letter == 'İ')
        && word.contains(is_upper)
        && word.chars().count() >= SHORTEST_ALL_CAPS;
    let capitalised = word.starts_with(is_upper) && !word.chars().skip(1).any(is_upper);
    let marker = if all_caps { ALL_CAPS } else { CAPITAL };
    ((all_caps || capitalised) && !word.contains('ẞ')).then_some(marker)
}
