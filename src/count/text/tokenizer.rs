//! A vocabulary that the caller supplies.

use std::sync::atomic::{AtomicU64, Ordering};

use super::memo;
use crate::error::Result;

type Count = dyn Fn(&str) -> Result<u64> + Send + Sync;

pub struct Tokenizer {
    pub(super) count: Box<Count>,
    /// Mixed into its keys in the memo. It comes from a serial number, because a later tokenizer
    /// may get an earlier one's name or address.
    pub(super) salt: u128,
}

impl Tokenizer {
    /// `count` must always give the same string the same number of tokens.
    pub fn new(count: impl Fn(&str) -> Result<u64> + Send + Sync + 'static) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        Tokenizer {
            count: Box::new(count),
            // Rotated, so that it is not also the key of a string.
            salt: memo::hash(&serial.to_le_bytes()).rotate_left(1),
        }
    }
}
