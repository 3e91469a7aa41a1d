//! Tokens in a string.

pub mod exact;
pub mod fast;

use crate::error::Result;

/// A vocabulary that the caller supplies.
pub trait Tokenizer: Send + Sync {
    fn count(&self, text: &str) -> Result<u64>;
}
