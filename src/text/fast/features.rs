//! What a table sees of a text. The fitting program compiles this file too, and any change to
//! it calls for a refit.

/// Every string is read as if it stood on a line of its own.
pub const EDGE: u8 = b'\n';
/// What all digits fold to. Letters move above 0x7f, which leaves this code free.
pub const DIGIT: u8 = b'A';
/// What all bytes outside ASCII fold to.
pub const WIDE: u8 = 0x80;

pub const SLOT_FACTOR: u16 = 0x9e3b;
pub const CHECK_FACTOR: u16 = 0x6a4d;

/// The class of a folded byte by its high half: lower case or wide, upper case, digit, other.
pub const CLASSES: [u8; 16] = [3, 3, 3, 3, 2, 3, 3, 3, 0, 0, 0, 0, 1, 1, 0, 0];

/// Where an n-gram's weight is kept, and what tells it from others that share the place.
#[derive(Clone, Copy)]
pub struct Key {
    pub slot: u16,
    pub check: u16,
}

/// One byte of text, seen with the two before it and the one after.
pub struct Gram {
    pub key: Key,
    /// Four times the class of the byte before, plus the class of this one.
    pub classes: u8,
    pub repeats: bool,
    /// The 4th, 7th, ... digit of a number, where many vocabularies start a new token.
    pub starts_digit_group: bool,
}

/// Folds digits into one code and non-ASCII bytes into another, and gives letters the top bit.
pub const fn fold(byte: u8) -> u8 {
    match byte {
        b'a'..=b'z' | b'A'..=b'Z' => byte | 0x80,
        b'0'..=b'9' => DIGIT,
        0x80.. => WIDE,
        _ => byte,
    }
}

/// Blanks the neighbours that lie across the edge of a word. They say little about where tokens
/// start, and without them far fewer distinct keys compete for the table.
fn gram_key([a, b, c, d]: [u8; 4]) -> Key {
    let blank = |byte: u8, top_bit: u8| if top_bit < 0x80 { byte } else { 0 };
    let before = u16::from_le_bytes([blank(b, b & !c), blank(a, (b ^ c) | (a & !b))]);
    let here = u16::from_le_bytes([blank(d, c ^ d), c]);
    Key {
        slot: before.wrapping_mul(SLOT_FACTOR).wrapping_add(here),
        check: before.wrapping_mul(CHECK_FACTOR),
    }
}

/// Visits one [`Gram`] for each byte.
pub fn grams(text: &[u8], mut visit: impl FnMut(Gram)) {
    let folded = |at: usize| text.get(at).map_or(EDGE, |&byte| fold(byte));
    let class = |byte: u8| CLASSES[usize::from(byte >> 4)];
    let (mut a, mut b, mut c) = (EDGE, EDGE, folded(0));
    let mut digits = 0_usize;
    for next in 1..=text.len() {
        let d = folded(next);
        digits = if c == DIGIT { digits + 1 } else { 0 };
        visit(Gram {
            key: gram_key([a, b, c, d]),
            classes: 4 * class(b) + class(c),
            repeats: b == c,
            starts_digit_group: digits > 1 && digits % 3 == 1,
        });
        (a, b, c) = (b, c, d);
    }
}

/// A character outside ASCII, or the ASCII character that follows one.
pub struct WideChar {
    #[allow(dead_code, reason = "only the fitting program reads it")]
    pub offset: usize,
    /// Its place in the table of single characters, where every ASCII character has place 0.
    pub single: u16,
    /// The pair and the triple of characters that end with it.
    pub keys: [Key; 2],
    pub repeats: bool,
}

/// Emoji take the places of the surrogates, and other astral characters share one place for
/// every 4,096.
pub fn single(code: u32) -> u16 {
    match code {
        ..0x80 => 0,
        0x80..0x1_0000 => code as u16,
        0x1_f300..0x1_fb00 => (code - 0x1_f300 + 0xd800) as u16,
        _ => (code >> 12).min(0x7f) as u16,
    }
}

fn wide_key(codes: u64, factor: u64) -> Key {
    let hash = codes.wrapping_mul(factor);
    Key {
        slot: (hash >> 48) as u16,
        check: (hash >> 32) as u16,
    }
}

/// The first character of valid UTF-8 and its length, or `None` at the end.
fn decode(text: &[u8]) -> Option<(u32, usize)> {
    let bits = |byte: u8, shift: u32| u32::from(byte & 0x3f) << shift;
    Some(match *text {
        [a @ ..0x80, ..] => (u32::from(a), 1),
        [a @ ..0xe0, b, ..] => (bits(a, 6) | bits(b, 0), 2),
        [a @ ..0xf0, b, c, ..] => (bits(a & 0xf, 12) | bits(b, 6) | bits(c, 0), 3),
        [a, b, c, d, ..] => (bits(a & 7, 18) | bits(b, 12) | bits(c, 6) | bits(d, 0), 4),
        _ => return None,
    })
}

fn ascii_prefix(text: &[u8]) -> usize {
    if text.first().is_none_or(|byte| !byte.is_ascii()) {
        return 0;
    }
    let blocks = text.as_chunks::<32>().0.iter();
    let skipped = 32 * blocks.take_while(|block| block.is_ascii()).count();
    skipped + text[skipped..].iter().take_while(|b| b.is_ascii()).count()
}

/// Visits each [`WideChar`], skipping quickly over ASCII.
pub fn wide_chars(text: &[u8], mut visit: impl FnMut(WideChar)) {
    const BITS: u32 = 21;
    const LAST: u64 = (1 << BITS) - 1;
    let mut offset = 0;
    loop {
        offset += ascii_prefix(&text[offset..]);
        // The last three characters, newest lowest. Context stops at the edge of a word.
        let before = |back: usize| offset.checked_sub(back).map_or(EDGE, |at| text[at]);
        let in_word = before(1).is_ascii_alphabetic() && before(2).is_ascii();
        let mut codes =
            u64::from(if in_word { before(2) } else { 0 }) << BITS | u64::from(before(1));
        loop {
            let Some((code, length)) = decode(&text[offset..]) else {
                return;
            };
            let repeats = codes & LAST == u64::from(code);
            codes = (codes << BITS | u64::from(code)) & (u64::MAX >> 1);
            let pair = wide_key(codes & (LAST << BITS | LAST), 0x9e37_79b9_7f4a_7c15);
            visit(WideChar {
                offset,
                single: single(code),
                keys: [pair, wide_key(codes, 0xd6e8_feb8_6659_fd93)],
                repeats,
            });
            offset += length;
            if length == 1 {
                break;
            }
        }
    }
}
