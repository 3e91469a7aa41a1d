//! The features of a text that a table gives weights to. The fitting program compiles this file
//! too, so the tables must be fitted again after any change to its code.

/// Every string is read as if it stood on a line of its own.
pub const EDGE: u8 = b'\n';
/// What all digits fold to. Letters move above 0x7f, which leaves this code free.
pub const DIGIT: u8 = b'A';
/// What all bytes outside ASCII fold to.
pub const WIDE: u8 = 0x80;

/// Of 4,000 odd numbers tried, the one that leaves the least training text without a slot.
pub const SLOT_FACTOR: u16 = 0xc2e9;
pub const CHECK_FACTOR: u16 = 0x6a4d;
/// The multiplier of the rolling hash of wide characters.
pub const WIDE_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// The class of a folded byte by its high half: lower case or wide, upper case, digit, other.
/// The control bytes from 0x10 go with digits, since they too stand apart from their neighbours.
pub const CLASSES: [u8; 16] = [3, 2, 3, 3, 2, 3, 3, 3, 0, 0, 0, 0, 1, 1, 0, 0];

/// The slot that keeps an n-gram's weight, and a check that tells it from others with that slot.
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
    /// The 4th, 7th, ... digit of a number, where many vocabularies start a new token.
    pub starts_digit_group: bool,
    /// Whether it is the first byte after a run of letters or wide characters.
    pub ends_word: bool,
}

/// Folds digits into one code and non-ASCII bytes into another, and gives letters the top bit.
#[inline]
pub const fn fold(byte: u8) -> u8 {
    let letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let other = if byte < WIDE { byte } else { WIDE };
    if byte.is_ascii_digit() {
        DIGIT
    } else {
        other | (letter as u8) << 7
    }
}

/// The key of the folded byte `c`. A neighbour across the edge of a word is left out, and `a` is
/// kept only inside a word, in lower case. What is left out says little about where tokens start,
/// and would make more keys compete for slots.
#[inline]
fn gram_key([a, b, c, d]: [u8; 4]) -> Key {
    let blank = |byte: u8, top_bit: u8| if top_bit < 0x80 { byte } else { 0 };
    let before = u16::from_le_bytes([blank(b, b & !c), blank(a | 0x20, !(a & b & c))]);
    let here = u16::from_le_bytes([blank(d, c ^ d), c]);
    Key {
        slot: before.wrapping_mul(SLOT_FACTOR).wrapping_add(here),
        check: before.wrapping_mul(CHECK_FACTOR),
    }
}

/// Visits one [`Gram`] for each byte.
#[inline]
pub fn grams(text: &[u8], mut visit: impl FnMut(Gram)) {
    // Folding and hashing a batch at a time lets the compiler use any processor's vectors.
    const BATCH: usize = 128;
    let class = |byte: u8| CLASSES[usize::from(byte >> 4)];
    let mut folded = [EDGE; BATCH + 3];
    let (mut slots, mut checks) = ([0; BATCH], [0; BATCH]);
    let mut digits = 0_usize;
    for start in (0..text.len()).step_by(BATCH) {
        let count = BATCH.min(text.len() - start);
        folded.copy_within(BATCH..BATCH + 2, 0);
        folded[count + 2] = EDGE;
        for (to, &byte) in folded[2..].iter_mut().zip(&text[start..]) {
            *to = fold(byte);
        }
        for i in 0..count {
            let key = gram_key([folded[i], folded[i + 1], folded[i + 2], folded[i + 3]]);
            (slots[i], checks[i]) = (key.slot, key.check);
        }
        for i in 0..count {
            let (b, c) = (folded[i + 1], folded[i + 2]);
            digits = usize::from(c == DIGIT) * (digits + 1);
            let starts_digit_group = digits == 4;
            digits -= 3 * usize::from(starts_digit_group);
            visit(Gram {
                key: Key {
                    slot: slots[i],
                    check: checks[i],
                },
                classes: 4 * class(b) + class(c),
                starts_digit_group,
                ends_word: b & !c >= 0x80,
            });
        }
    }
}

/// A character outside ASCII, or the ASCII character that follows one.
pub struct WideChar {
    #[allow(dead_code, reason = "only the fitting program reads it")]
    pub offset: usize,
    /// Its place in the tables of single characters, where every ASCII character has place 0.
    pub single: u16,
    /// The keys of the pair and the triple of characters that end with it. A character that repeats
    /// the two before it has none, and takes its weight from the table of runs.
    pub keys: Option<[Key; 2]>,
}

/// A character's place in the tables of single characters. Emoji take the places of the
/// surrogates, and other characters above U+FFFF share one place for every 4,096.
#[inline]
pub fn single(code: u32) -> u16 {
    match code {
        ..0x80 => 0,
        0x80..0x1_0000 => code as u16,
        0x1_f300..0x1_fb00 => (code - 0x1_f300 + 0xd800) as u16,
        _ => (code >> 12).min(0x7f) as u16,
    }
}

/// Rolling hashes of the last character and the last two.
struct Context {
    one: u64,
    two: u64,
}

impl Context {
    #[inline]
    fn extend(hash: u64, code: u32) -> u64 {
        hash.wrapping_add(code.into()).wrapping_mul(WIDE_FACTOR)
    }

    /// The context after the ASCII text `before`. It stops at the edge of a word.
    #[inline]
    fn after(before: &[u8]) -> Self {
        let (earlier, last) = match *before {
            [.., earlier, last] if last.is_ascii_alphabetic() && earlier.is_ascii() => {
                (earlier, last)
            }
            _ => (0, *before.last().unwrap_or(&EDGE)),
        };
        let two = Self::extend(Self::extend(1, earlier.into()), last.into());
        Self {
            one: Self::extend(1, last.into()),
            two,
        }
    }

    #[inline(always)]
    fn push(&mut self, offset: usize, code: u32) -> WideChar {
        let (two, three) = (Self::extend(self.one, code), Self::extend(self.two, code));
        let in_run = two == self.two;
        *self = Self {
            one: Self::extend(1, code),
            two,
        };
        let key = |hash: u64| Key {
            slot: (hash >> 48) as u16,
            check: (hash >> 32) as u16,
        };
        WideChar {
            offset,
            single: single(code),
            keys: (!in_run).then_some([key(two), key(three)]),
        }
    }
}

#[inline]
fn skip_ascii(mut text: &[u8]) -> &[u8] {
    const TOP_BITS: u64 = 0x8080_8080_8080_8080;
    while let Some((word, rest)) = text.split_first_chunk() {
        let found = u64::from_le_bytes(*word) & TOP_BITS;
        if found != 0 {
            return &text[found.trailing_zeros() as usize / 8..];
        }
        let blocks = rest.as_chunks::<32>().0.iter();
        let plain = blocks.take_while(|block| block.is_ascii());
        text = &rest[32 * plain.count()..];
    }
    &text[text.iter().take_while(|byte| byte.is_ascii()).count()..]
}

/// Visits each [`WideChar`] of valid UTF-8, skipping quickly over ASCII.
#[inline(always)]
pub fn wide_chars(text: &[u8], mut visit: impl FnMut(WideChar)) {
    let bits = |byte: &u8, shift: u32| u32::from(byte & 0x3f) << shift;
    let mut rest = text;
    loop {
        rest = skip_ascii(rest);
        let mut context = Context::after(&text[..text.len() - rest.len()]);
        loop {
            let offset = text.len() - rest.len();
            let code;
            (code, rest) = match rest {
                [a @ 0xe0..0xf0, b, c, rest @ ..] => {
                    (bits(&(a & 0xf), 12) | bits(b, 6) | bits(c, 0), rest)
                }
                [a @ 0x80..0xe0, b, rest @ ..] => (bits(a, 6) | bits(b, 0), rest),
                [a @ ..0x80, after @ ..] => {
                    visit(context.push(offset, u32::from(*a)));
                    rest = after;
                    break;
                }
                [a, b, c, d, rest @ ..] => (
                    bits(&(a & 7), 18) | bits(b, 12) | bits(c, 6) | bits(d, 0),
                    rest,
                ),
                _ => return,
            };
            visit(context.push(offset, code));
        }
    }
}
