//! A bounded table from hashes to counts. It holds no text, and takes no lock, so that it is safe
//! in any thread and in a forked child.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use twox_hash::XxHash3_128;

use crate::error::Result;
use crate::huge_pages::HugeSlice;
use crate::{once, simd};

const VALUE_BITS: u32 = 40;
/// The entries in a line.
const WAYS: usize = 4;

/// Callers choose the text, so the hash is keyed at random in each process.
#[inline]
pub fn hash(bytes: &[u8]) -> u128 {
    static SECRET: OnceLock<[u8; 192]> = OnceLock::new();
    let secret = once::made(&SECRET, || {
        let mut secret = [0; 192];
        getrandom::fill(&mut secret).expect("the system gives random bytes");
        secret
    });
    XxHash3_128::oneshot_with_secret(secret, bytes).expect("the secret is long enough")
}

/// Replaces a long description by its hash, so that describing a huge request takes little memory.
#[inline]
pub fn condense(description: &mut Vec<u8>) {
    if description.len() > 64 << 10 {
        let digest = hash(description);
        description.clear();
        description.extend(digest.to_le_bytes());
    }
}

/// The key of the `index`th value under `key`. The lines of these keys lie side by side.
#[inline]
fn nth(key: u128, index: usize) -> u128 {
    key ^ (index as u128) << 64 ^ (index as u128) << 16
}

/// Gives `key` the line of `other`. The bits that are checked against an entry stay those of `key`.
#[inline]
pub fn in_line_of(key: u128, other: u128) -> u128 {
    const LINE_BITS: u128 = ((1 << VALUE_BITS) - 1) << 64;
    key & !LINE_BITS | other & LINE_BITS
}

/// Entries, newest first. An entry's first word is 24 bits of the key above the value; its
/// second is the first XOR 64 more bits of the key, so a half-written entry matches no key.
#[derive(Default)]
#[repr(align(64))]
struct Line([[AtomicU64; 2]; WAYS]);

pub struct Memo(HugeSlice<Line>);

impl Memo {
    /// `entries` is a power of two.
    pub fn new(entries: usize) -> Self {
        Memo(HugeSlice::new(entries / WAYS, Line::default))
    }

    #[inline]
    fn line(&self, key: u128) -> &[[AtomicU64; 2]; WAYS] {
        &self.0[(key >> 64) as usize & (self.0.len() - 1)].0
    }

    #[inline]
    pub fn prefetch(&self, key: u128) {
        simd::prefetch(self.line(key));
    }

    /// The values under `key`. If any is missing, `make` gives them all and they are kept.
    #[inline]
    pub fn get_or_make<const N: usize>(
        &self,
        key: u128,
        make: impl FnOnce() -> Result<[u64; N]>,
    ) -> Result<[u64; N]> {
        let found: [_; N] = std::array::from_fn(|index| self.get(nth(key, index)));
        if found.iter().all(Option::is_some) {
            return Ok(found.map(Option::unwrap_or_default));
        }
        let values = make()?;
        for (index, value) in values.into_iter().enumerate() {
            self.put(nth(key, index), value);
        }
        Ok(values)
    }

    #[inline]
    fn get(&self, key: u128) -> Option<u64> {
        self.line(key).iter().find_map(|[first, second]| {
            let first = first.load(Relaxed);
            let value = first & ((1 << VALUE_BITS) - 1);
            (words(key, value) == [first, second.load(Relaxed)]).then_some(value)
        })
    }

    /// A value of more than 40 bits is not kept.
    fn put(&self, key: u128, value: u64) {
        if value >> VALUE_BITS == 0 {
            let mut moving = words(key, value);
            for entry in self.line(key) {
                for (word, moving) in entry.iter().zip(&mut moving) {
                    word.store(std::mem::replace(moving, word.load(Relaxed)), Relaxed);
                }
            }
        }
    }
}

#[inline]
fn words(key: u128, value: u64) -> [u64; 2] {
    let first = ((key >> 64) as u64) >> VALUE_BITS << VALUE_BITS | value;
    [first, first ^ key as u64]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn racing_threads_never_read_another_keys_value() {
        let memo = Memo::new(8);
        std::thread::scope(|scope| {
            for seed in 0..4 {
                let (memo, mut rng) = (&memo, fastrand::Rng::with_seed(seed));
                scope.spawn(move || {
                    for _ in 0..200_000 {
                        let value = rng.u64(..32);
                        let key = hash(&value.to_le_bytes());
                        match memo.get(key) {
                            Some(found) => assert_eq!(found, value),
                            None => memo.put(key, value),
                        }
                    }
                });
            }
        });
    }

    #[test]
    fn the_newest_four_of_a_line_are_kept() {
        let memo = Memo::new(4);
        (0..5).for_each(|value| memo.put(hash(&[value]), value.into()));
        let kept: Vec<_> = (0..5).map(|value| memo.get(hash(&[value]))).collect();
        assert_eq!(kept, [None, Some(1), Some(2), Some(3), Some(4)]);
    }
}
