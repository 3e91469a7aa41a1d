//! Encrypted reasoning and signatures, as far as they can be read without the key.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};

use crate::error::Result;
use crate::input::{Text, Value};

/// The tag of a protobuf message's first field, when that holds bytes.
const FIRST_FIELD: u8 = 0x0a;
/// More than a field's tag, its length and base64's padding come to, and less than any piece.
const SLACK: u64 = 16;

#[derive(Clone, Copy)]
pub struct EncryptedReasoning {
    /// Its length in base64.
    pub chars: u64,
    /// It is a Gemini signature in several pieces, as those of a streamed reply are.
    pub streamed: bool,
}

impl EncryptedReasoning {
    pub fn of(value: Value) -> Result<Self> {
        Ok(match value.as_bytes() {
            Some(bytes) => Self::new(base64_len(value)?, bytes),
            None => Self::of_text(value.text()?),
        })
    }

    pub fn of_text(base64: Text) -> Self {
        let digits = base64.head(8);
        let head = STANDARD
            .decode(&digits)
            .or_else(|_| URL_SAFE.decode(&digits));
        Self::new(base64.decoded_len(), &head.unwrap_or_default())
    }

    fn new(chars: u64, head: &[u8]) -> Self {
        let streamed = first_piece(head).is_some_and(|bytes| bytes + SLACK < chars * 3 / 4);
        EncryptedReasoning { chars, streamed }
    }
}

/// All that its cost depends on, for a request's digest.
impl fmt::Display for EncryptedReasoning {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{}{}",
            self.chars,
            if self.streamed { "+" } else { "" }
        )
    }
}

pub fn base64_len(value: Value) -> Result<u64> {
    match value.as_bytes() {
        Some(bytes) => Ok(4 * (bytes.len() as u64).div_ceil(3)),
        None => Ok(value.text()?.decoded_len()),
    }
}

/// A signature is a protobuf message that repeats its first field, once for each piece.
fn first_piece(head: &[u8]) -> Option<u64> {
    let varint = head.strip_prefix(&[FIRST_FIELD])?;
    let last = varint.iter().take(5).position(|&byte| byte < 0x80)?;
    let digits = varint[..=last].iter().rev();
    Some(digits.fold(0, |length, byte| length << 7 | u64::from(byte & 0x7f)))
}
