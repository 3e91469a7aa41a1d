//! The scalar twins of the vector routines. They take one unit at a time.

use std::ops::{Add, BitOr};

/// A unit of string storage. The arithmetic stays in the unit's own width so that it vectorises.
pub trait Unit:
    Copy + Default + Ord + From<u8> + Into<u32> + Add<Output = Self> + BitOr<Output = Self>
{
    /// See [`super::extra_len`].
    fn extra<const JSON: bool, const ENCODED: bool>(self) -> Self;
}

macro_rules! unit {
    ($($width:ty),*) => {$(
        impl Unit for $width {
            #[inline(always)]
            fn extra<const JSON: bool, const ENCODED: bool>(self) -> Self {
                let when = |holds: bool, bytes: Self| if holds { bytes } else { 0 };
                let mut extra = 0;
                if JSON {
                    let lettered = (self.wrapping_sub(8) < 6) & (self != 11); // \b \t \n \f \r
                    extra += when((self < 0x20) | (self == 0x22) | (self == 0x5C), 1);
                    extra += when((self < 0x20) & !lettered, 4);
                }
                if !ENCODED {
                    let code = u32::from(self);
                    extra += when(code >= 0x80, 1) + when(code >= 0x800, 1) + when(code >= 0x10000, 1);
                }
                extra
            }
        }
    )*};
}

unit!(u8, u16, u32);

#[inline]
pub fn extra_len<T: Unit, const JSON: bool, const ENCODED: bool>(units: &[T]) -> u64 {
    units
        .iter()
        .map(|unit| u64::from(unit.extra::<JSON, ENCODED>().into()))
        .sum()
}

/// The byte that a backslash and `letter` stand for, or zero if they are no two-byte escape.
#[inline]
pub const fn unescaped(letter: u8) -> u8 {
    match letter {
        b'"' | b'\\' | b'/' => letter,
        b'b' => 8,
        b't' => b'\t',
        b'n' => b'\n',
        b'f' => 12,
        b'r' => b'\r',
        _ => 0,
    }
}

#[cfg(any(test, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub fn top_two_bits(block: &[u8; 64]) -> [u64; 2] {
    [7, 6].map(|bit| (block.iter()).rfold(0, |mask, byte| mask << 1 | u64::from(byte >> bit & 1)))
}

/// See [`super::string_run`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub len: usize,
    pub escapes: bool,
    /// Some byte is outside ASCII.
    pub wide: bool,
}

impl Run {
    #[inline(always)]
    pub fn then(self, next: Run) -> Run {
        Run {
            len: self.len + next.len,
            escapes: self.escapes | next.escapes,
            wide: self.wide | next.wide,
        }
    }
}

pub fn string_run(bytes: &[u8]) -> Run {
    let mut run = Run::default();
    loop {
        run = run.then(match bytes[run.len..] {
            [b'\\', letter, ..] if unescaped(letter) != 0 => Run {
                len: 2,
                escapes: true,
                wide: false,
            },
            [] | [b'\\' | b'"' | ..0x20, ..] => return run,
            [byte, ..] => Run {
                len: 1,
                escapes: false,
                wide: !byte.is_ascii(),
            },
        });
    }
}

pub fn unescape(bytes: &[u8], take: usize, out: &mut Vec<u8>) -> usize {
    let mut at = 0;
    while at < take {
        let (byte, len) = match bytes[at..] {
            [] | [b'\\', b'u', ..] => break,
            [b'\\', letter, ..] => (unescaped(letter), 2),
            [byte, ..] => (byte, 1),
        };
        out.push(byte);
        at += len;
    }
    at
}

#[inline]
pub fn narrow<T: Unit>(units: &[T], take: usize, out: &mut Vec<u8>) -> usize {
    let codes = units.iter().take(take).map(|&unit| unit.into());
    let len = codes.clone().take_while(|&code| code < 0x80).count();
    out.extend(codes.take(len).map(|code| code as u8));
    len
}
