//! Each form of text to UTF-8. A `bytearray` can change while it is read, so nothing here relies on
//! the parser having checked it.

use super::Text;
use crate::simd::{self, Unit};

/// Appends whole characters until `out` holds `want` bytes or more, and returns the rest of the
/// text. With `JOIN`, two units that make a surrogate pair are one character, as they are in JSON.
pub fn some<'a, const JOIN: bool>(text: Text<'a>, want: usize, out: &mut Vec<u8>) -> Text<'a> {
    match text {
        Text::Utf8(bytes) => {
            out.extend_from_slice(bytes);
            Text::EMPTY
        }
        Text::Escaped(bytes) => Text::Escaped(unescape(bytes, want, out)),
        Text::Latin1(units) => Text::Latin1(transcode::<_, false>(units, want, out)),
        Text::Ucs2(units) => Text::Ucs2(transcode::<_, JOIN>(units, want, out)),
        Text::Ucs4(units) => Text::Ucs4(transcode::<_, JOIN>(units, want, out)),
    }
}

/// The code unit of the `\u` escape that `bytes` begin with.
#[inline]
pub fn unit_escape(bytes: &[u8]) -> Option<u32> {
    static DIGITS: [u8; 256] = {
        let (mut digits, mut byte) = ([0xFF; 256], 0u8);
        while byte < 128 {
            if let Some(digit) = (byte as char).to_digit(16) {
                digits[byte as usize] = digit as u8;
            }
            byte += 1;
        }
        digits
    };
    let &[b'\\', b'u', a, b, c, d] = bytes.first_chunk()? else {
        return None;
    };
    let [a, b, c, d] = [a, b, c, d].map(|digit| u32::from(DIGITS[usize::from(digit)]));
    ((a | b | c | d) < 16).then_some(a << 12 | b << 8 | c << 4 | d)
}

#[inline]
fn join(high: u32, low: impl FnOnce() -> Option<u32>) -> Option<u32> {
    if high & !0x3FF != 0xD800 {
        return None;
    }
    let low = low().filter(|low| low & !0x3FF == 0xDC00)?;
    Some(0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF)))
}

#[inline(always)]
fn push(code: u32, out: &mut Vec<u8>) {
    let mut bytes = [0; 4];
    let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
    let end = out.len() + character.encode_utf8(&mut bytes).len();
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

fn unescape<'a>(mut bytes: &'a [u8], want: usize, out: &mut Vec<u8>) -> &'a [u8] {
    // The text may stop short of `want` only between characters.
    while bytes
        .first()
        .is_some_and(|&byte| out.len() < want || byte & 0xC0 == 0x80)
    {
        let len = if let Some(unit) = unit_escape(bytes) {
            let pair = join(unit, || unit_escape(&bytes[6..]));
            push(pair.unwrap_or(unit), out);
            if pair.is_some() { 12 } else { 6 }
        } else {
            simd::unescape(bytes, want.saturating_sub(out.len()).max(1), out).max(1)
        };
        bytes = &bytes[len..];
    }
    bytes
}

fn transcode<'a, T: Unit, const JOIN: bool>(
    mut units: &'a [T],
    want: usize,
    out: &mut Vec<u8>,
) -> &'a [T] {
    /// So few ASCII units, such as a space and a comma, are not worth a change of loop.
    const GAP: usize = 4;
    const ROW: usize = 64;
    out.reserve(units.len().min(want));
    while !units.is_empty() && out.len() < want {
        units = &units[simd::narrow(units, want - out.len(), out)..];
        let stop = units.len().saturating_sub(ROW);
        while units.len() > stop {
            let unit = units[0].into();
            let pair = join(unit, || Some((*units.get(1).filter(|_| JOIN)?).into()));
            push(pair.unwrap_or(unit), out);
            units = &units[1 + usize::from(pair.is_some())..];
            let ascii = |gap: &[T; GAP]| gap.iter().fold(0, |all, &unit| all | unit.into()) < 0x80;
            if units.first_chunk().is_some_and(ascii) {
                break;
            }
        }
    }
    units
}
