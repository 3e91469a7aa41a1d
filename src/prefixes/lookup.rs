//! Finding the known prefix of a list before the list is read.

use super::Spelling;
use super::table::{Prefix, TABLE};
use crate::count::text::memo;
use crate::error::Result;
use crate::input::Skip;

/// A list as the caller gave it. Lengths are in bytes for JSON, and in items for objects.
pub trait List {
    /// The length of a sample.
    const SAMPLE: usize;
    /// No shorter prefix is worth keeping. A power of two.
    const SHORTEST: usize;
    /// How many keys are tried.
    const TRIES: usize;

    /// The length of the longest prefix that the list could have.
    fn longest_prefix(&self) -> usize;
    /// A quick hash of what comes just before `length`.
    fn sample(&mut self, length: usize, spelling: &mut Spelling) -> Result<u64>;
    /// The hash of all before `length`.
    fn hash(&mut self, length: usize, spelling: &mut Spelling) -> Result<u128>;
}

/// The end of a prefix, with the hashes that identify the prefix.
#[derive(Clone, Copy)]
pub struct End {
    /// In bytes for JSON, and in items for objects.
    pub length: usize,
    /// A sample of what comes just before it.
    pub sample: u64,
    /// The hash of all that comes before it.
    pub hash: u128,
}

/// What the table knows of one list.
///
/// A prefix is kept under a key that is made from two samples: one at the start of the list, and one
/// at the largest power of two within the prefix. A conversation therefore keeps its key until it has
/// doubled, and conversations that share a system prompt soon have keys of their own.
pub struct Lookup {
    /// The keys that were tried, by the exponent of their power of two; 0 for the others.
    keys: [u64; usize::BITS as usize / 2],
    /// The prefix that the list begins with.
    pub(super) known: Option<Prefix>,
    /// The table had a prefix whose samples matched, but whose hash did not.
    pub(super) has_changed: bool,
    /// The hasher's state at the end of the known prefix, so that hashing a longer one can go on
    /// from there.
    pub(super) spelling: Spelling,
}

impl Lookup {
    #[inline]
    pub fn new() -> Self {
        Lookup {
            keys: [0; _],
            known: None,
            has_changed: false,
            spelling: Spelling::new(),
        }
    }

    /// Looks for the longest prefix of `list` that was kept with this `scope`. Says what to skip.
    pub fn search<L: List>(&mut self, scope: u64, list: &mut L) -> Result<Option<Skip>> {
        let longest = list.longest_prefix().min(u32::MAX as usize);
        if longest < L::SHORTEST {
            return Ok(None);
        }
        let start = list.sample(L::SAMPLE, &mut self.spelling)?;
        let mut likely = None;
        for exponent in (L::SHORTEST.ilog2()..=longest.ilog2()).rev().take(L::TRIES) {
            let sample = list.sample(1 << exponent, &mut self.spelling)?;
            let parts = [scope, start, sample, exponent.into()];
            let key = memo::hash(parts.map(u64::to_le_bytes).as_flattened()) as u64;
            self.keys[exponent as usize] = key;
            likely = self.likely_prefix(key, longest, list)?;
            if likely.is_some() {
                break;
            }
        }
        let Some(prefix) = likely else {
            return Ok(None);
        };
        if list.hash(prefix.end.length, &mut self.spelling)? == prefix.end.hash {
            let Prefix { end, items, .. } = *self.known.insert(prefix);
            return Ok(Some(Skip {
                length: end.length,
                items,
            }));
        }
        TABLE.forget(&prefix);
        self.has_changed = true;
        Ok(None)
    }

    fn likely_prefix(
        &mut self,
        key: u64,
        longest: usize,
        list: &mut impl List,
    ) -> Result<Option<Prefix>> {
        for prefix in TABLE.under(key, longest) {
            if list.sample(prefix.end.length, &mut self.spelling)? == prefix.end.sample {
                return Ok(Some(prefix));
            }
        }
        Ok(None)
    }

    /// The end of a prefix of the list that was searched.
    pub fn end_at(&mut self, length: usize, list: &mut impl List) -> Result<End> {
        Ok(End {
            length,
            hash: list.hash(length, &mut self.spelling)?,
            sample: list.sample(length, &mut self.spelling)?,
        })
    }

    pub fn known_hash(&self) -> Option<u128> {
        self.known.as_ref().map(|known| known.end.hash)
    }

    /// The key of the list's prefix of `length`, if that was tried.
    pub(super) fn key(&self, length: usize) -> Option<u64> {
        let key = self.keys.get(length.checked_ilog2()? as usize);
        key.copied().filter(|&key| key != 0)
    }
}

/// The JSON from just after a list's opening bracket to the end of the body.
pub struct JsonList<'a>(pub &'a [u8]);

impl JsonList<'_> {
    pub(super) fn sample_of(prefix: &[u8]) -> u64 {
        memo::hash(&prefix[prefix.len().saturating_sub(Self::SAMPLE)..]) as u64
    }
}

impl List for JsonList<'_> {
    const SAMPLE: usize = 240;
    const SHORTEST: usize = 2 << 10;
    /// Where the list ends is not known, and much may follow it.
    const TRIES: usize = 8;

    fn longest_prefix(&self) -> usize {
        self.0.len()
    }

    fn sample(&mut self, length: usize, _: &mut Spelling) -> Result<u64> {
        Ok(Self::sample_of(&self.0[..length]))
    }

    fn hash(&mut self, length: usize, spelling: &mut Spelling) -> Result<u128> {
        Ok(spelling.hash_json(&self.0[..length]))
    }
}
