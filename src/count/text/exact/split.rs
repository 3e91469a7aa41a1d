//! The regexes that cut text into pieces, a character at a time.

use super::Vocabulary;
use super::class::{
    self, BLANK, CASELESS, LETTER, LOWER, MARK, NEWLINE, NUMBER, OTHER, UPPER, WHITE, read, skip,
};

/// The end of the piece that starts at `text[start]`. `text` is UTF-8.
#[inline(always)]
pub fn piece_end(vocabulary: Vocabulary, text: &[u8], start: usize) -> usize {
    match vocabulary {
        Vocabulary::O200k => o200k(text, start),
        Vocabulary::Cl100k => cl100k(text, start),
    }
}

/// ```text
///   [^\r\n\p{L}\p{N}]? (a cased word) (a contraction)?
/// | \p{N}{1,3}
/// | [ ]?[^\s\p{L}\p{N}]+[\r\n/]*
/// | \s*[\r\n]+ | \s+(?!\S) | \s+
/// ```
#[inline(always)]
fn o200k(text: &[u8], start: usize) -> usize {
    let (first, second_at) = read(text, start);
    if first & (LETTER | MARK) != 0 {
        return word(text, start);
    }
    let (second, third_at) = read(text, second_at);
    match first {
        BLANK | OTHER if second & (LETTER | MARK) != 0 => word(text, second_at),
        NUMBER => number(text, second_at),
        OTHER => punctuation(text, second_at, b"\r\n/"),
        BLANK if text[start] == b' ' && second == OTHER => punctuation(text, third_at, b"\r\n/"),
        _ => white_space(text, start).0,
    }
}

/// ```text
///   (a contraction)
/// | [^\r\n\p{L}\p{N}]?\p{L}+
/// | \p{N}{1,3}
/// | [ ]?[^\s\p{L}\p{N}]+[\r\n]*
/// | \s+$ | \s*[\r\n] | \s+(?!\S) | \s
/// ```
#[inline(always)]
fn cl100k(text: &[u8], start: usize) -> usize {
    if let Some(end) = contraction(text, start) {
        return end;
    }
    let (first, second_at) = read(text, start);
    let (second, third_at) = read(text, second_at);
    match first {
        NUMBER => number(text, second_at),
        _ if first != NEWLINE && second & LETTER != 0 => skip(text, third_at, LETTER),
        UPPER | LOWER | CASELESS => second_at,
        MARK | OTHER => punctuation(text, second_at, b"\r\n"),
        BLANK if text[start] == b' ' && second & (MARK | OTHER) != 0 => {
            punctuation(text, third_at, b"\r\n")
        }
        _ => match white_space(text, start) {
            (_, run_end) if run_end == text.len() => run_end,
            (end, _) => end,
        },
    }
}

#[inline(always)]
fn word(text: &[u8], at: usize) -> usize {
    let end = cased_word(text, at);
    contraction(text, end).unwrap_or(end)
}

/// `U*L+|U+L*` for upper and lower case, where caseless letters and marks count as both.
#[inline(always)]
fn cased_word(text: &[u8], mut at: usize) -> usize {
    let mut last_caseless_end = None;
    loop {
        let (class, next) = read(text, at);
        match class {
            LOWER => return skip(text, next, LOWER | CASELESS | MARK),
            CASELESS | MARK => last_caseless_end = Some(next),
            UPPER => {}
            _ => return last_caseless_end.unwrap_or(at),
        }
        at = next;
    }
}

/// `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
#[inline(always)]
fn contraction(text: &[u8], at: usize) -> Option<usize> {
    match text[at..].strip_prefix(b"'")? {
        [b's' | b'S' | b't' | b'T' | b'm' | b'M' | b'd' | b'D', ..] => Some(at + 2),
        [b'r' | b'R' | b'v' | b'V', b'e' | b'E', ..] | [b'l' | b'L', b'l' | b'L', ..] => {
            Some(at + 3)
        }
        // U+017F, the long s, is `s` when case is ignored.
        [0xC5, 0xBF, ..] => Some(at + 3),
        _ => None,
    }
}

/// The end of a group of up to three digits, given the end of its first.
fn number(text: &[u8], mut at: usize) -> usize {
    for _ in 0..2 {
        if let (NUMBER, next) = read(text, at) {
            at = next;
        }
    }
    at
}

#[inline(always)]
fn punctuation(text: &[u8], at: usize, trailing: &[u8]) -> usize {
    let end = skip(text, at, MARK | OTHER);
    end + text[end..]
        .iter()
        .take_while(|byte| trailing.contains(byte))
        .count()
}

/// The end of `\s*[\r\n]|\s+(?!\S)|\s`, and the end of all the white space.
fn white_space(text: &[u8], start: usize) -> (usize, usize) {
    let (mut last_at, mut run_end, mut line_end) = (start, start, None);
    while let (class @ (BLANK | NEWLINE), next) = read(text, run_end) {
        if class == NEWLINE {
            line_end = Some(next);
        }
        (last_at, run_end) = (run_end, next);
    }
    let leaves_last = last_at > start && run_end < text.len();
    let end = line_end.unwrap_or(if leaves_last { last_at } else { run_end });
    (end, run_end)
}

/// The last offset inside `text` at which it can be cut without changing its count, under every
/// vocabulary and whatever text follows. Some text, such as one long word, has no such offset.
pub fn safe_cut(text: &str) -> Option<usize> {
    let mut characters = text.char_indices().rev();
    let mut right = characters.next()?;
    for left in characters {
        if always_apart(left.1, right.1) {
            return Some(right.0);
        }
        right = left;
    }
    None
}

/// Whether a piece ends between these two, and would still end there if the text did.
fn always_apart(left: char, right: char) -> bool {
    let next = class::of(right.into());
    match class::of(left.into()) {
        BLANK => false,
        NEWLINE => next & WHITE == 0 && right != '/',
        NUMBER => next != NUMBER,
        MARK | OTHER => next & (BLANK | NUMBER) != 0,
        _letter => next & (LETTER | MARK) == 0 && right != '\'',
    }
}
