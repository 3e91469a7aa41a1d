//! The character classes that the vocabularies' regexes tell apart.

/// A set of classes. Each character is in exactly one.
pub type Class = u8;

pub const UPPER: Class = 1;
pub const LOWER: Class = 1 << 1;
/// A letter without case, as in Chinese or Arabic.
pub const CASELESS: Class = 1 << 2;
pub const MARK: Class = 1 << 3;
pub const NUMBER: Class = 1 << 4;
/// `\r` and `\n`.
pub const NEWLINE: Class = 1 << 5;
/// All other white space.
pub const BLANK: Class = 1 << 6;
pub const OTHER: Class = 1 << 7;

pub const LETTER: Class = UPPER | LOWER | CASELESS;
pub const WHITE: Class = NEWLINE | BLANK;

const BLOCK: usize = 256;
const TABLE: &[u8] = match include_bytes!("../../../../data/vocab/classes.bin").split_at(8) {
    (b"classes1", table) => table,
    _ => panic!("classes.bin has an unknown format"),
};
/// Which block each 256 code points use, then the blocks.
static STAGES: (&[u8], &[u8]) = TABLE.split_at((char::MAX as usize + 1) / BLOCK);

#[inline(always)]
pub fn of(code: u32) -> Class {
    let (index, blocks) = STAGES;
    let code = code as usize;
    blocks[usize::from(index[code / BLOCK]) * BLOCK + code % BLOCK]
}

/// The code point that starts at `text[at]`, and its length in bytes.
#[inline(always)]
pub fn decode(text: &[u8], at: usize) -> (u32, usize) {
    let lead = u32::from(text[at]);
    let tail = |n: usize| u32::from(text[at + n] & 0x3F);
    match lead {
        ..0x80 => (lead, 1),
        0x80..0xE0 => ((lead & 0x1F) << 6 | tail(1), 2),
        0xE0..0xF0 => ((lead & 0x0F) << 12 | tail(1) << 6 | tail(2), 3),
        _ => (
            (lead & 0x07) << 18 | tail(1) << 12 | tail(2) << 6 | tail(3),
            4,
        ),
    }
}

/// The class of the character at `text[at]`, and where it ends. The end of the text has no class.
#[inline(always)]
pub fn read(text: &[u8], at: usize) -> (Class, usize) {
    if at >= text.len() {
        return (0, at);
    }
    let (code, len) = decode(text, at);
    (of(code), at + len)
}

/// The end of the run of `classes` that starts at `at`.
#[inline(always)]
pub fn skip(text: &[u8], mut at: usize, classes: Class) -> usize {
    loop {
        let (class, next) = read(text, at);
        if class & classes == 0 {
            return at;
        }
        at = next;
    }
}
