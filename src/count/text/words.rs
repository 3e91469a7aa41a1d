//! The counts of recent words, which the exact counters keep because words recur.
//!
//! A word is kept as a hash, never as text. The hash is keyed by the current holder's secret, so
//! the time that a count takes does not show which words another holder has sent. There is no lock:
//! an entry is one atomic number, and a race can only lose it.

use std::hint::select_unpredictable;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{cache, memo};
use crate::huge_pages::HugeSlice;
use crate::simd;

/// An entry has a count in this many low bits, and a check of the word's hash in the others.
const COUNT_BITS: u32 = 10;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

/// Two entries, the newer first.
type Bucket = [AtomicU64; 2];

/// One vocabulary's entries, for all holders.
pub struct WordCache(HugeSlice<Bucket>);

impl WordCache {
    /// `entries` is a power of two.
    pub fn new(entries: usize) -> Self {
        WordCache(HugeSlice::new(entries / 2, Bucket::default))
    }

    /// The cache as the current [`cache::Scope`] sees it.
    #[inline]
    pub fn scoped(&self) -> Words<'_> {
        Words {
            buckets: &self.0,
            secret: cache::secret(),
        }
    }

    /// Brings the entries into the processor's cache, for a text that will read most of them.
    pub fn warm(&self) {
        simd::warm(&self.0, |[newer, _]| newer.load(Relaxed));
    }
}

#[derive(Clone, Copy)]
pub struct Words<'a> {
    buckets: &'a [Bucket],
    secret: u128,
}

/// The place of one word's count.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    bucket: &'a Bucket,
    check: u64,
}

impl<'a> Words<'a> {
    /// Finds a word that is short enough to be given as a number. One multiplication hashes it.
    #[inline(always)]
    pub fn short(self, word: u128) -> Word<'a> {
        let keyed = word ^ self.secret;
        self.place(u128::from(keyed as u64) * (keyed >> 64))
    }

    #[inline(always)]
    pub fn long(self, word: &[u8]) -> Word<'a> {
        self.place(memo::hash(word) ^ self.secret)
    }

    #[inline(always)]
    fn place(self, hash: u128) -> Word<'a> {
        // Only the middle bits of a product depend on every byte of its factors.
        Word {
            bucket: &self.buckets[(hash >> 56) as usize & (self.buckets.len() - 1)],
            check: (hash ^ hash >> 64) as u64 & !COUNT_MASK,
        }
    }
}

impl Word<'_> {
    #[inline(always)]
    pub fn prefetch(self) {
        simd::prefetch(self.bucket);
    }

    #[inline(always)]
    pub fn get(self) -> Option<u64> {
        let [newer, older] = [0, 1].map(|n| self.bucket[n].load(Relaxed) ^ self.check);
        let count = select_unpredictable(newer <= COUNT_MASK, newer, older);
        (count <= COUNT_MASK).then_some(count)
    }

    /// A count that is too large for an entry is not kept.
    #[inline(always)]
    pub fn put(self, count: u64) {
        let [newer, older] = self.bucket;
        if count <= COUNT_MASK {
            older.store(newer.load(Relaxed), Relaxed);
            newer.store(self.check | count, Relaxed);
        }
    }

    #[inline(always)]
    pub fn get_or_make(self, count: impl FnOnce() -> u64) -> u64 {
        self.get().unwrap_or_else(|| {
            let count = count();
            self.put(count);
            count
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::Scope;
    use super::*;

    #[test]
    fn a_holder_finds_its_own_words_and_no_others() {
        let cache = WordCache::new(1 << 16);
        let words = || [cache.scoped().short(7), cache.scoped().long(b"a long word")];
        let found_by = |holder| {
            let _scope = Scope::enter(holder);
            words().map(Word::get)
        };
        let scope = Scope::enter(1);
        words().iter().for_each(|word| word.put(3));
        drop(scope);
        assert_eq!(found_by(1), [Some(3); 2]);
        assert_eq!(found_by(2), [None; 2]);
        assert_eq!(words().map(Word::get), [None; 2]);
    }

    #[test]
    fn words_that_differ_in_one_or_two_bytes_are_told_apart() {
        // With a single bucket, only the checks can tell them apart.
        let cache = WordCache::new(2);
        for holder in 0..20 {
            let _scope = Scope::enter(holder);
            let mut checks: Vec<_> = (0..8)
                .flat_map(|pair| (1..1 << 16).step_by(7).map(move |two| two << (16 * pair)))
                .map(|word| cache.scoped().short(word).check)
                .collect();
            checks.sort_unstable();
            assert!(checks.array_windows().all(|[a, b]| a != b));
        }
    }

    #[test]
    fn a_count_that_is_too_large_is_not_kept() {
        let cache = WordCache::new(2);
        let word = cache.scoped().short(7);
        assert_eq!(word.get_or_make(|| COUNT_MASK + 1), COUNT_MASK + 1);
        assert_eq!(word.get(), None);
    }
}
