//! Compact JSON, written or only measured.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::input::{Kind, Number, Text, Value};
use crate::scratch::Scratch;
use crate::simd::{self, Unit};

pub trait Output {
    fn raw(&mut self, bytes: &[u8]);
    /// Quoted and escaped.
    fn string(&mut self, text: Text);

    /// As a base64 string, which is how SDKs send bytes.
    fn bytes(&mut self, bytes: &[u8]) {
        self.raw(b"\"");
        for chunk in bytes.chunks(3 << 12) {
            self.raw(BASE64_STANDARD.encode(chunk).as_bytes());
        }
        self.raw(b"\"");
    }
}

/// The number of bytes that a `Vec<u8>` would have been given.
#[derive(Default)]
pub struct Length(pub u64);

#[inline]
fn len_of<T: Unit, const JSON: bool>(units: &[T]) -> u64 {
    units.len() as u64 + simd::extra_len::<T, JSON, false>(units)
}

/// Every surrogate counts 3 bytes, as U+FFFD.
pub fn utf8_len(text: Text) -> u64 {
    match text {
        Text::Utf8(_) | Text::Escaped(_) => text.decoded_len(),
        Text::Latin1(units) => len_of::<_, false>(units),
        Text::Ucs2(units) => len_of::<_, false>(units),
        Text::Ucs4(units) => len_of::<_, false>(units),
    }
}

impl Output for Length {
    #[inline(always)]
    fn raw(&mut self, bytes: &[u8]) {
        self.0 += bytes.len() as u64;
    }

    #[inline(always)]
    fn string(&mut self, text: Text) {
        self.0 += 2 + match text {
            Text::Utf8(bytes) => bytes.len() as u64 + simd::escapes_len(bytes),
            _ => wide_string_len(text),
        };
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.0 += 2 + 4 * (bytes.len() as u64).div_ceil(3);
    }
}

fn wide_string_len(text: Text) -> u64 {
    match text {
        Text::Latin1(units) => len_of::<_, true>(units),
        Text::Ucs2(units) => len_of::<_, true>(units),
        Text::Ucs4(units) => len_of::<_, true>(units),
        Text::Utf8(_) | Text::Escaped(_) => {
            let mut len = 0;
            text.blocks(|block| len += block.len() as u64 + simd::escapes_len(block));
            len
        }
    }
}

impl Output for Vec<u8> {
    #[inline(always)]
    fn raw(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn string(&mut self, text: Text) {
        self.push(b'"');
        match text {
            Text::Utf8(bytes) if simd::escapes_len(bytes) == 0 => self.extend_from_slice(bytes),
            Text::Utf8(bytes) => escape(bytes, self),
            _ => {
                let mut utf8 = Scratch::take();
                text.append_units_to(&mut utf8);
                escape(&utf8, self);
            }
        }
        self.push(b'"');
    }
}

/// Finds the escapes of 64 bytes at once, since source code has one every few dozen bytes.
fn escape(utf8: &[u8], out: &mut Vec<u8>) {
    out.reserve(utf8.len() + utf8.len() / 8);
    let (blocks, tail) = utf8.as_chunks();
    let mut last = [b' '; 64];
    last[..tail.len()].copy_from_slice(tail);
    let mut written = 0;
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let is_escaped = |byte| (byte < 0x20) | (byte == b'"') | (byte == b'\\');
        let [mut escaped, _] =
            simd::top_two_bits(&block.map(|byte| u8::from(is_escaped(byte)) << 7));
        while escaped != 0 {
            let at = 64 * index + escaped.trailing_zeros() as usize;
            out.extend_from_slice(&utf8[written..at]);
            let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit & 15)];
            match utf8[at] {
                byte @ (b'"' | b'\\') => out.extend([b'\\', byte]),
                byte @ (8..=10 | 12 | 13) => out.extend([b'\\', b"btn fr"[usize::from(byte - 8)]]),
                byte => out.extend([b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte)]),
            }
            (written, escaped) = (at + 1, escaped & (escaped - 1));
        }
    }
    out.extend_from_slice(&utf8[written..]);
}

#[inline]
pub fn literal(kind: Kind, out: &mut impl Output) {
    out.raw(match kind {
        Kind::False => b"false",
        Kind::True => b"true",
        _ => b"null",
    });
}

pub fn number(number: Number, out: &mut impl Output) {
    match number {
        Number::Int(int) => match i64::try_from(int) {
            Ok(int) => out.raw(itoa::Buffer::new().format(int).as_bytes()),
            Err(_) => out.raw(itoa::Buffer::new().format(int).as_bytes()),
        },
        Number::Float(float) if float.is_finite() => {
            out.raw(zmij::Buffer::new().format_finite(float).as_bytes())
        }
        Number::Float(_) => out.raw(b"null"),
        Number::Huge(len) => out.raw(&b"9".repeat(len)),
    }
}

/// Writes `value` with its keys as they came.
pub fn write(value: Value, out: &mut impl Output) {
    write_in::<false>(value, out);
}

/// Writes `value` with its keys sorted, so that their order cannot change a count.
pub fn write_sorted(value: Value, out: &mut impl Output) {
    write_in::<true>(value, out);
}

/// Writes an object of only these members, with the keys inside them sorted.
pub fn write_members<'a>(members: impl Iterator<Item = Value<'a>>, out: &mut impl Output) {
    write_all::<true>(members, *b"{}", out);
}

fn write_in<const SORTED: bool>(value: Value, out: &mut impl Output) {
    match value.kind() {
        kind @ (Kind::Null | Kind::False | Kind::True) => literal(kind, out),
        Kind::Number => value.as_number().map_or((), |found| number(found, out)),
        Kind::Text => out.string(value.as_text().unwrap_or(Text::EMPTY)),
        Kind::Bytes => out.bytes(value.as_bytes().unwrap_or_default()),
        Kind::Array => write_all::<SORTED>(value.children(), *b"[]", out),
        Kind::Object if SORTED => write_all::<SORTED>(value.sorted(), *b"{}", out),
        Kind::Object => write_all::<SORTED>(value.children(), *b"{}", out),
    }
}

fn write_all<'a, const SORTED: bool>(
    values: impl Iterator<Item = Value<'a>>,
    [open, close]: [u8; 2],
    out: &mut impl Output,
) {
    out.raw(&[open]);
    for (index, value) in values.enumerate() {
        if index > 0 {
            out.raw(b",");
        }
        if open == b'{' {
            out.string(value.key());
            out.raw(b":");
        }
        write_in::<SORTED>(value, out);
    }
    out.raw(&[close]);
}
