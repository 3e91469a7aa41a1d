//! Counts the tokens in a string.

mod cache;
mod claude;
pub mod exact;
pub mod fast;
mod margin;
mod measure;
pub mod memo;
mod vocabulary;
mod words;

use crate::error::{Error, Result};
use crate::input::Text;
use crate::models::Tokenizer;
use crate::scratch::Scratch;
pub use cache::Scope;
use fast::Table;
pub use fast::UNIT;
pub use measure::Measure;
pub use vocabulary::Vocabulary;

// The kinds of entry in the memo. The number of the string's encoding is added to the first two,
// because the same bytes are different text in each encoding.
const UNITS: u8 = 0;
const MEASURE: u8 = 8;
/// The kind of an entry that [`remember_hash`] makes.
const HASH: u8 = 16;

/// One way to count text.
#[derive(Clone, Copy)]
pub enum Counter<'a> {
    Fast(Table),
    Exact(Vocabulary),
    Custom(&'a Tokenizer),
}

impl Counter<'_> {
    pub fn is_exact(self) -> bool {
        !matches!(self, Counter::Fast(_))
    }

    /// The tokens in `text`, in [`UNIT`]s, so that a sum over many strings is rounded once.
    #[inline]
    pub fn units(self, text: Text) -> Result<u64> {
        match (self, text) {
            _ if text.is_empty() => Ok(0),
            (Counter::Fast(table), Text::Utf8(bytes)) if bytes.len() < cache::SHORTEST_FAST => {
                Ok(table.cost(bytes))
            }
            _ => self.cached(text, UNITS, || self.counted(text)),
        }
    }

    /// As [`Counter::units`], with the string's own margin.
    #[inline]
    pub fn measure(self, text: Text) -> Result<Measure> {
        let Counter::Fast(table) = self else {
            return self.units(text).map(Measure::plain);
        };
        // Packing rounds the margin. A string that skips the memo is packed too, so that its
        // margin does not depend on how it is stored.
        let packed = || {
            let mut sum = Measure::default();
            text.blocks(|block| sum += margin::measure(table, block));
            Ok(sum.packed())
        };
        self.cached(text, MEASURE, packed).map(Measure::unpacked)
    }

    #[inline]
    fn cached(self, text: Text, kind: u8, count: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let (stored, form) = text.storage();
        let shortest = match self {
            Counter::Fast(_) => cache::SHORTEST_FAST,
            Counter::Exact(_) => cache::SHORTEST_EXACT,
            // A call to the caller's code costs more than a look in the memo, however short the text.
            Counter::Custom(_) => 0,
        };
        if stored.len() < shortest {
            return count();
        }
        let memo = cache::shared();
        let key = self.salted(memo.key_of(stored), kind + form);
        let [figure] = memo.get_or_make(key, || Ok([count()?]))?;
        Ok(figure)
    }

    /// Calls `count`, unless the memo has its result. The result must depend only on this counter
    /// and on the bytes that `describe` writes.
    pub fn remember<const N: usize>(
        self,
        describe: impl FnOnce(&mut Vec<u8>),
        count: impl FnOnce() -> Result<[u64; N]>,
    ) -> Result<[u64; N]> {
        let mut description = Scratch::take();
        describe(&mut description);
        let key = memo::hash(&description);
        drop(description);
        cache::shared().get_or_make(self.salted(key, u8::MAX), count)
    }

    /// Mixes this counter and the `kind` of entry into `key`.
    #[inline]
    fn salted(self, key: u128, kind: u8) -> u128 {
        let salt = match self {
            Counter::Fast(table) => (table as u128) << 8,
            Counter::Exact(vocabulary) => (128 + vocabulary as u128) << 8,
            // Rotated, so that it is not also the key of a string.
            Counter::Custom(tokenizer) => {
                memo::hash(&tokenizer.serial.to_le_bytes()).rotate_left(1)
            }
        };
        key ^ salt ^ u128::from(kind)
    }

    /// As [`Counter::units`], without the memo.
    pub fn counted(self, text: Text) -> Result<u64> {
        let mut units = 0;
        match self {
            Counter::Fast(table) => text.blocks(|block| units += table.cost(block)),
            Counter::Exact(vocabulary) => units = UNIT * vocabulary.count(text)?,
            Counter::Custom(tokenizer) => {
                units = UNIT * (tokenizer.count)(checked(&text.to_utf8())?)?
            }
        }
        Ok(units)
    }
}

/// Calls `make`, unless the memo has its result. The hash that `make` returns must depend only on
/// the bytes that `describe` writes.
pub fn remember_hash(describe: impl FnOnce(&mut Vec<u8>), make: impl FnOnce() -> u64) -> u64 {
    let mut description = Scratch::take();
    describe(&mut description);
    let key = memo::hash(&description) ^ u128::from(HASH);
    drop(description);
    // One entry of the memo is too narrow for a hash.
    let halves = || {
        let hash = make();
        Ok([hash >> 32, u64::from(hash as u32)])
    };
    let halves = cache::shared().get_or_make(key, halves);
    let [high, low] = halves.expect("hashing cannot fail");
    high << 32 | low
}

/// Rounds [`UNIT`]s to the nearest token. Text that is not empty costs at least one token.
#[inline]
pub fn tokens(units: u64) -> u64 {
    ((units + UNIT / 2) / UNIT).max(u64::from(units > 0))
}

fn checked(utf8: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(utf8)
        .map_err(|_| Error::invalid("the request changed while it was read"))
}
