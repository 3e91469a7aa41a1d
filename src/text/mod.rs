//! Tokens in a string.

pub mod exact;
pub mod fast;
pub mod memo;

use std::sync::Arc;

use crate::error::{Fault, Result};
use crate::source::Text;
use exact::Vocabulary;
use fast::Table;
pub use fast::UNIT;

// Below these sizes, in stored bytes, counting is about as quick as a look in the memo.
const FAST_MEMO_FROM: usize = 1024;
const EXACT_MEMO_FROM: usize = 64;

/// A vocabulary that the caller supplies.
pub trait Tokenizer: Send + Sync {
    fn count(&self, text: &str) -> Result<u64>;
}

/// One way to count text.
#[derive(Clone, Copy)]
pub enum Counter<'a> {
    Fast(Table),
    Exact(Vocabulary),
    Custom(&'a Arc<dyn Tokenizer>),
}

impl Counter<'_> {
    pub fn is_exact(self) -> bool {
        !matches!(self, Counter::Fast(_))
    }

    /// The tokens in `text`, in [`UNIT`]s, so that a sum over many strings is rounded once.
    #[inline]
    pub fn units(self, text: Text) -> Result<u64> {
        match (self, text) {
            (_, Text::Utf8([])) => Ok(0),
            (Counter::Fast(table), Text::Utf8(bytes)) if bytes.len() < FAST_MEMO_FROM => {
                Ok(table.cost(bytes))
            }
            _ => self.remembered(text),
        }
    }

    fn remembered(self, text: Text) -> Result<u64> {
        let (stored, form) = text.storage();
        let counter = match self {
            Counter::Fast(table) if stored.len() >= FAST_MEMO_FROM => table as u8,
            Counter::Exact(vocabulary) if stored.len() >= EXACT_MEMO_FROM => 128 + vocabulary as u8,
            _ => return self.counted(text),
        };
        let key = memo::hash(stored) ^ u128::from(u16::from_le_bytes([form, counter]));
        let memo = memo::shared();
        memo.get(key).map_or_else(
            || self.counted(text).inspect(|&units| memo.put(key, units)),
            Ok,
        )
    }

    fn counted(self, text: Text) -> Result<u64> {
        let mut units = 0;
        match self {
            Counter::Fast(table) => text.blocks(|block| units += table.cost(block)),
            Counter::Exact(vocabulary) => text.pieces(|piece, last| {
                let piece = checked(piece)?;
                let len = if last {
                    piece.len()
                } else {
                    exact::safe_cut(piece).unwrap_or(0)
                };
                units += UNIT * vocabulary.count(&piece[..len]);
                Ok(len)
            })?,
            Counter::Custom(tokenizer) => {
                units = UNIT * tokenizer.count(checked(&text.to_utf8())?)?
            }
        }
        Ok(units)
    }
}

/// [`UNIT`]s to the nearest token. Nothing but nothing is free.
#[inline]
pub fn tokens(units: u64) -> u64 {
    ((units + UNIT / 2) / UNIT).max(u64::from(units > 0))
}

fn checked(utf8: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(utf8)
        .map_err(|_| Fault::invalid("the request changed while it was read"))
}
