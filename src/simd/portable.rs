//! For any processor: words of eight bytes, and loops shaped for the compiler to vectorise.

use super::scalar::{self, Run, Unit};

const TOP_BITS: u64 = u64::MAX / 255 * 0x80;
const LANES: usize = 32;
/// A lane gains at most 5 a round, so one byte holds this many rounds.
const ROUNDS: usize = 48;

#[inline(always)]
pub fn extra_len<T: Unit, const JSON: bool, const ENCODED: bool>(units: &[T]) -> u64 {
    let Some(last) = units.last_chunk::<LANES>() else {
        return scalar::extra_len::<T, JSON, ENCODED>(units);
    };
    let (rows, tail) = units.as_chunks::<LANES>();
    // The tail is read as the last full row, with the lanes already counted left out.
    let counted = (LANES - tail.len()) as u8;
    let mut lanes = [T::default(); LANES];
    for (index, (lane, unit)) in (0..).zip(lanes.iter_mut().zip(last)) {
        *lane = if index < counted {
            T::default()
        } else {
            unit.extra::<JSON, ENCODED>()
        };
    }
    let mut total = 0;
    for rounds in rows.chunks(ROUNDS) {
        for row in rounds {
            for (lane, unit) in lanes.iter_mut().zip(row) {
                *lane = *lane + unit.extra::<JSON, ENCODED>();
            }
        }
        total += u64::from(lanes.iter().map(|&lane| lane.into()).sum::<u32>());
        lanes = [T::default(); LANES];
    }
    total
}

/// Flags the quotes, backslashes and control bytes of a word. Only the lowest flag is sure.
#[inline(always)]
fn specials(word: [u8; 8]) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let word = u64::from_le_bytes(word);
    // Flipping bit 1 moves the quote to 0x20, next to the control bytes.
    let low = (word ^ (ONES * 2)).wrapping_sub(ONES * 0x21);
    let backslash = (word ^ (ONES * 0x5C)).wrapping_sub(ONES);
    (low | backslash) & !word & TOP_BITS
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
pub fn short_string(bytes: &[u8]) -> Option<usize> {
    let head = bytes.first_chunk::<16>()?;
    let stops = |word: [u8; 8]| u128::from(specials(word) | u64::from_le_bytes(word) & TOP_BITS);
    let (words, _) = head.as_chunks();
    let len = (stops(words[1]) << 64 | stops(words[0])).trailing_zeros() as usize / 8;
    (head.get(len) == Some(&b'"')).then_some(len)
}

/// True only if the bytes are at most 32 and need no escape.
#[inline(always)]
pub fn is_short_and_plain(bytes: &[u8]) -> bool {
    let ends = |bytes: &[u8]| match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&head), Some(&tail)) => specials(head) | specials(tail),
        _ => 0,
    };
    let len = bytes.len();
    0 == match *bytes {
        _ if len > 32 => 1,
        _ if len > 16 => ends(&bytes[..16]) | ends(&bytes[len - 16..]),
        _ if len >= 8 => ends(bytes),
        [a, b, c, d, ..] => {
            let [e, f, g, h] = bytes.last_chunk().copied().unwrap_or_default();
            specials([a, b, c, d, e, f, g, h])
        }
        [first, ..] => specials([
            first,
            bytes[len / 2],
            bytes[len - 1],
            b' ',
            b' ',
            b' ',
            b' ',
            b' ',
        ]),
        [] => 0,
    }
}

pub fn escapes_len(utf8: &[u8]) -> u64 {
    extra_len::<u8, true, true>(utf8)
}

pub fn string_run(bytes: &[u8]) -> Run {
    let mut run = Run::default();
    while let Some(&word) = bytes[run.len..].first_chunk() {
        let flags = specials(word);
        run.len += flags.trailing_zeros() as usize / 8;
        run.wide |= u64::from_le_bytes(word) & TOP_BITS & !flags & flags.wrapping_sub(1) != 0;
        match bytes[run.len..] {
            _ if flags == 0 => {}
            [b'\\', letter, ..] if scalar::unescaped(letter) != 0 => {
                (run.len, run.escapes) = (run.len + 2, true)
            }
            _ => return run,
        }
    }
    run.then(scalar::string_run(&bytes[run.len..]))
}

pub fn unescape(bytes: &[u8], take: usize, out: &mut Vec<u8>) -> usize {
    let take = take.min(bytes.len());
    let mut at = 0;
    while at < take {
        let plain = memchr::memchr(b'\\', &bytes[at..take]).unwrap_or(take - at);
        out.extend_from_slice(&bytes[at..at + plain]);
        at += plain;
        match scalar::unescape(&bytes[at..], usize::from(at < take), out) {
            0 => break,
            len => at += len,
        }
    }
    at
}

#[inline(always)]
pub fn narrow<T: Unit>(units: &[T], take: usize, out: &mut Vec<u8>) -> usize {
    let units = &units[..take.min(units.len())];
    let Some(last) = units.last_chunk() else {
        return scalar::narrow(units, take, out);
    };
    let start = out.len();
    out.reserve(units.len());
    for row in units.as_chunks().0 {
        if !narrow_row(row, out) {
            return out.len() - start;
        }
    }
    out.truncate(start + units.len() - LANES);
    narrow_row(last, out);
    out.len() - start
}

/// Appends a row up to its first unit outside ASCII, and says whether it has none.
#[inline(always)]
fn narrow_row<T: Unit>(row: &[T; LANES], out: &mut Vec<u8>) -> bool {
    let mut bytes = [0; LANES];
    for (byte, &unit) in bytes.iter_mut().zip(row) {
        *byte = unit.min(0xFF.into()).into() as u8;
    }
    let start = out.len();
    out.extend_from_slice(&bytes);
    if row
        .iter()
        .fold(T::default(), |all, &unit| all | unit)
        .into()
        < 0x80
    {
        return true;
    }
    let ascii = |half: usize| {
        let word = u128::from_le_bytes(out[start..].as_chunks().0[half]);
        (word & (u128::MAX / 255 * 0x80)).trailing_zeros() as usize / 8
    };
    out.truncate(start + ascii(0) + ascii(0) / 16 * ascii(1));
    false
}
