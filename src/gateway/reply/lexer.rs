//! A JSON lexer that can stop at any byte and keeps nothing of what it has passed.
//!
//! It does not validate: a response has been paid for whatever it holds, and may be cut off anywhere.

use std::ops::RangeInclusive;

use memchr::memchr2;

use crate::scratch::Scratch;
use crate::simd;

/// How much of a string is unescaped at once. A reply full of source code is then read twice as
/// fast as it is with one escape at a time.
const UNESCAPED_BYTES: RangeInclusive<usize> = 64..=4096;

/// Receives the tokens of a JSON text. A string or a bare word may come in several pieces.
pub trait Visitor {
    /// `{` or `[`.
    fn open(&mut self, object: bool);
    /// `}` or `]`.
    fn close(&mut self);
    fn comma(&mut self);
    /// Part of a string (`quoted`), unescaped, or of a number, `true`, `false` or `null`.
    fn piece(&mut self, bytes: &[u8], quoted: bool);
    fn end(&mut self, quoted: bool);

    /// Told at the start of a token's content, and again at its end, how many bytes are left.
    fn mark(&mut self, _left: usize) {}

    /// Whether the bare words and commas up to the next string or bracket may be left out.
    fn ignores_words(&self) -> bool {
        false
    }

    /// Asked after each `}` and `]`: whether the lexer should stop there.
    fn is_done(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Between,
    Word,
    String,
    Escape,
    /// Inside `\uXXXX`.
    Unit {
        digits: u8,
        value: u32,
    },
}

#[derive(Default)]
pub struct Lexer {
    state: State,
    /// The first half of a surrogate pair.
    high: Option<u32>,
}

impl Lexer {
    /// A lexer that stands just inside a string's opening quote.
    pub fn in_string() -> Self {
        Lexer {
            state: State::String,
            high: None,
        }
    }

    pub fn is_between_tokens(&self) -> bool {
        matches!(self.state, State::Between)
    }

    /// Returns the bytes that are left, which are none unless the visitor is done.
    pub fn feed<'a>(&mut self, mut bytes: &'a [u8], visitor: &mut impl Visitor) -> &'a [u8] {
        while let Some(&byte) = bytes.first() {
            let mut used = 1;
            self.state = match self.state {
                State::Between if is_word(byte) && visitor.ignores_words() => {
                    used = words_len(bytes);
                    State::Between
                }
                State::Between if is_word(byte) => {
                    visitor.mark(bytes.len());
                    used = 0;
                    State::Word
                }
                State::Between if byte == b'"' => {
                    visitor.mark(bytes.len() - 1);
                    State::String
                }
                State::Between => {
                    match byte {
                        b'{' | b'[' => visitor.open(byte == b'{'),
                        b'}' | b']' => {
                            visitor.close();
                            if visitor.is_done() {
                                return &bytes[1..];
                            }
                        }
                        b',' => visitor.comma(),
                        _ => {}
                    }
                    State::Between
                }
                State::Word => {
                    used = bytes.iter().take_while(|&&b| is_word(b)).count();
                    visitor.piece(&bytes[..used], false);
                    if used == bytes.len() {
                        return &[];
                    }
                    visitor.mark(bytes.len() - used);
                    visitor.end(false);
                    State::Between
                }
                State::String => {
                    let Some(stop) = memchr2(b'"', b'\\', bytes) else {
                        visitor.piece(bytes, true);
                        return &[];
                    };
                    visitor.piece(&bytes[..stop], true);
                    used = stop + 1;
                    if bytes[stop] == b'\\' {
                        match unescape_run(&bytes[stop..], visitor) {
                            Some(len) => {
                                used = stop + len;
                                State::String
                            }
                            None => State::Escape,
                        }
                    } else {
                        self.high = None;
                        visitor.mark(bytes.len() - stop);
                        visitor.end(true);
                        State::Between
                    }
                }
                State::Escape if byte == b'u' => State::Unit {
                    digits: 0,
                    value: 0,
                },
                State::Escape => {
                    visitor.piece(&[unescape(byte)], true);
                    State::String
                }
                State::Unit { digits, value } => match char::from(byte).to_digit(16) {
                    Some(digit) if digits < 3 => State::Unit {
                        digits: digits + 1,
                        value: value << 4 | digit,
                    },
                    Some(digit) => {
                        self.code_unit(value << 4 | digit, visitor);
                        State::String
                    }
                    None => {
                        used = 0;
                        State::String
                    }
                },
            };
            bytes = &bytes[used..];
        }
        bytes
    }

    fn code_unit(&mut self, unit: u32, visitor: &mut impl Visitor) {
        let point = match (self.high.take(), unit) {
            (_, 0xD800..0xDC00) => return self.high = Some(unit),
            (Some(high), 0xDC00..0xE000) => 0x10000 + ((high - 0xD800) << 10) + (unit - 0xDC00),
            _ => unit,
        };
        let character = char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER);
        visitor.piece(character.encode_utf8(&mut [0; 4]).as_bytes(), true);
    }
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || matches!(byte, b'-' | b'+' | b'.')
}

/// The number of bytes before the next string or bracket.
fn words_len(bytes: &[u8]) -> usize {
    // A square bracket differs from a brace in one bit. With no branch, the loop is vectorised.
    let is_end = |byte: &u8| (*byte == b'"') | (byte | 0x20 == b'{') | (byte | 0x20 == b'}');
    let has_no_end = |block: &&[u8; 32]| !block.iter().fold(false, |any, byte| any | is_end(byte));
    let len = 32 * bytes.as_chunks().0.iter().take_while(has_no_end).count();
    len + bytes[len..].iter().take_while(|byte| !is_end(byte)).count()
}

/// Gives `visitor` the text and the two-byte escapes at the start of `bytes` as one piece, if there
/// is enough of them, and returns how many bytes that was.
fn unescape_run(bytes: &[u8], visitor: &mut impl Visitor) -> Option<usize> {
    if bytes.len() < *UNESCAPED_BYTES.start() || bytes[1] == b'u' {
        return None;
    }
    let len = simd::string_run(&bytes[..bytes.len().min(*UNESCAPED_BYTES.end())]).len;
    UNESCAPED_BYTES.contains(&len).then(|| {
        let mut text = Scratch::take();
        simd::unescape(&bytes[..len], len, &mut text);
        visitor.piece(&text, true);
        len
    })
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'f' => 0x0C,
        other => other,
    }
}
