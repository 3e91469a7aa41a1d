//! Random access to a file's bytes, decoding only the base64 that is asked for.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

const UNPADDED: GeneralPurposeConfig =
    base64::engine::general_purpose::NO_PAD.with_decode_allow_trailing_bits(true);
static ALPHABETS: [GeneralPurpose; 2] = [
    GeneralPurpose::new(&STANDARD, UNPADDED),
    GeneralPurpose::new(&URL_SAFE, UNPADDED),
];

/// Encoders that wrap lines do so at 64 or 76 columns, well within this many.
const LONGEST_LINE: usize = 1024;

/// A file sent inline.
pub enum Payload<'a> {
    Bytes(&'a [u8]),
    /// Digits only, so that byte `n` lies in the group of four that starts at `n / 3 * 4`.
    Base64(Cow<'a, [u8]>),
}

impl<'a> Payload<'a> {
    pub fn from_base64(text: &'a [u8]) -> Self {
        let text = text.trim_ascii_start();
        let is_digit = |byte: &u8| *byte != b'=' && !byte.is_ascii_whitespace();
        let text = &text[..text.iter().rposition(is_digit).map_or(0, |last| last + 1)];
        let first_line = &text[..text.len().min(LONGEST_LINE)];
        Self::Base64(match memchr::memchr3(b'\n', b'\r', b' ', first_line) {
            Some(_) => text.iter().copied().filter(is_digit).collect(),
            None => Cow::Borrowed(text),
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Base64(text) => text.len() / 4 * 3 + text.len() % 4 * 3 / 4,
        }
    }

    /// Up to `len` bytes from `at`: fewer at the end of the file, and `None` for bad base64.
    pub fn slice(&self, at: usize, len: usize) -> Option<Cow<'_, [u8]>> {
        let end = at.saturating_add(len).min(self.len());
        let len = end.checked_sub(at)?;
        match self {
            Self::Bytes(bytes) => Some(Cow::Borrowed(&bytes[at..end])),
            Self::Base64(text) => {
                let digits = &text[at / 3 * 4..text.len().min(end.div_ceil(3) * 4)];
                let mut bytes = ALPHABETS.iter().find_map(|it| it.decode(digits).ok())?;
                bytes.drain(..at % 3);
                bytes.truncate(len);
                Some(Cow::Owned(bytes))
            }
        }
    }

    pub fn array<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.slice(at, N)?.as_ref().try_into().ok()
    }

    /// The big-endian integer in the `N` bytes from `at`.
    pub fn be<const N: usize>(&self, at: usize) -> Option<u64> {
        self.array::<N>(at).map(|bytes| big_endian(&bytes))
    }

    /// The little-endian integer in the `N` bytes from `at`.
    pub fn le<const N: usize>(&self, at: usize) -> Option<u64> {
        let mut bytes = self.array::<N>(at)?;
        bytes.reverse();
        Some(big_endian(&bytes))
    }
}

pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte))
}
