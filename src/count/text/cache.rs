//! The process's memo of the counts of long strings and of tools.
//!
//! It serves what the table of prefixes cannot: a system prompt or tools that many conversations
//! share, and a history that is edited or loses its oldest messages. Such a request takes about a
//! third of the time of a new one.

use std::cell::Cell;
use std::sync::OnceLock;

use super::memo::{self, Memo};
use crate::error::Result;
use crate::once;

const ENTRIES: usize = 32 << 10;
/// The fewest stored bytes of a string that is kept. A shorter one is counted as quickly as it
/// could be found.
pub const SHORTEST_EXACT: usize = 32;
pub const SHORTEST_FAST: usize = 1024;

thread_local! {
    static SALT: Cell<u128> = const { Cell::new(0) };
}

/// While this lives, the thread's counts are kept under keys of one holder's own. The time that a
/// count takes therefore does not show whether another holder has sent the same text.
pub struct Scope {
    outer: u128,
}

impl Scope {
    #[inline]
    pub fn enter(holder: u64) -> Self {
        let outer = SALT.replace(memo::hash(&holder.to_le_bytes()));
        Scope { outer }
    }

    /// A number that tells the thread's current holder from others, for a cache kept elsewhere.
    pub fn current() -> u64 {
        SALT.get() as u64
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        SALT.set(self.outer);
    }
}

/// A random number that is the current [`Scope`]'s own.
#[inline]
pub fn secret() -> u128 {
    static RANDOM: OnceLock<u128> = OnceLock::new();
    once::made(&RANDOM, || memo::hash(b"")) ^ SALT.get()
}

/// The process's memo of counts, as the current [`Scope`] sees it.
#[derive(Clone, Copy)]
pub struct Shared {
    memo: &'static Memo,
    salt: u128,
}

#[inline]
pub fn shared() -> Shared {
    static SHARED: OnceLock<Memo> = OnceLock::new();
    Shared {
        memo: once::made(&SHARED, || Memo::new(ENTRIES)),
        salt: SALT.get(),
    }
}

impl Shared {
    /// The key of a string. The memo has usually left the processor's cache between two requests,
    /// so a long string's line is chosen by a few samples and fetched while the rest is hashed.
    /// Strings with the same samples only compete for the line.
    #[inline]
    pub fn key_of(self, stored: &[u8]) -> u128 {
        const SAMPLE: usize = 32;
        if stored.len() < SHORTEST_FAST {
            return memo::hash(stored);
        }
        let last = stored.len() - SAMPLE;
        let samples: [[u8; SAMPLE]; 3] =
            [0, last / 2, last].map(|at| stored[at..].as_chunks().0[0]);
        let line = memo::hash(samples.as_flattened()) ^ (stored.len() as u128) << 64;
        self.memo.prefetch(line ^ self.salt);
        memo::in_line_of(memo::hash(stored), line)
    }

    #[inline]
    pub fn get_or_make<const N: usize>(
        self,
        key: u128,
        make: impl FnOnce() -> Result<[u64; N]>,
    ) -> Result<[u64; N]> {
        self.memo.get_or_make(key ^ self.salt, make)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_that_differ_only_between_their_samples_keep_their_own_counts() {
        let count = |number: u8, figure: u64| {
            let mut text = [b'a'; 2 * SHORTEST_FAST];
            text[SHORTEST_FAST / 2] = number;
            let key = shared().key_of(&text);
            shared().get_or_make(key, || Ok([figure])).unwrap()
        };
        assert_eq!([count(1, 10), count(2, 20)], [[10], [20]]);
        assert_eq!([count(1, 0), count(2, 0)], [[10], [20]]);
    }
}
