//! Where counts are kept in the memo.
//!
//! Between two requests a process does other work, so what a count needs has left the cache, and
//! each line of the memo costs a trip to memory: more than the fast table takes over a few hundred
//! bytes. Keys for that table are chosen to hide the trip or to share it.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::fast::Table;
use super::memo::{self, LINE_BITS, Memo, WAYS};
use crate::once;

const ENTRIES: usize = 32 << 10;
// In stored bytes.
pub const SHORTEST: usize = 32;
const SAMPLE: usize = 32;
/// In a string's own units.
const LONG: usize = 1024;

#[derive(Clone, Copy)]
struct Thread {
    last_request: Option<Instant>,
    /// The line beside the last long string's, and how many more short strings it has room for.
    beside: u128,
    room: usize,
}

thread_local! {
    static THREAD: Cell<Thread> = const { Cell::new(Thread { last_request: None, beside: 0, room: 0 }) };
}

/// The process's memo of counts.
#[inline]
pub fn shared() -> &'static Memo {
    static SHARED: OnceLock<Memo> = OnceLock::new();
    once::made(&SHARED, || Memo::new(ENTRIES))
}

/// Readies `table` for a request of `bytes`. Fetching it whole is far quicker than missing it a
/// line at a time.
#[inline]
pub fn prepare(table: Table, bytes: usize) {
    const STAYS_CACHED: Duration = Duration::from_micros(300);
    if bytes >= LONG / 2 {
        let now = Instant::now();
        let thread = THREAD.replace(Thread {
            last_request: Some(now),
            beside: 0,
            room: 0,
        });
        if thread
            .last_request
            .is_none_or(|last| now - last > STAYS_CACHED)
        {
            table.prefetch();
        }
    }
}

/// The key for a fast count of `stored`, which holds that many `units`, if it is worth a look in the memo.
///
/// A long string's line is chosen by its length and three samples, so that the line is on its way
/// while the rest is hashed. The first few short strings after it, which in a history are the same
/// each time, go in the line beside. Either way the whole string's hash must match.
#[inline]
pub fn fast_key(stored: &[u8], units: usize) -> Option<u128> {
    let thread = THREAD.get();
    let (line, beside, room) = if units >= LONG {
        let line = sampled(stored);
        let beside = memo::nth(line, 1);
        shared().prefetch(line);
        shared().prefetch(beside);
        (line, beside, WAYS)
    } else {
        (thread.beside, thread.beside, thread.room.checked_sub(1)?)
    };
    THREAD.set(Thread {
        beside,
        room,
        ..thread
    });
    Some(memo::hash(stored) & !LINE_BITS | line & LINE_BITS)
}

fn sampled(stored: &[u8]) -> u128 {
    let mut samples = [[0; SAMPLE]; 4];
    for (sample, at) in samples
        .iter_mut()
        .zip([0, stored.len() / 2, stored.len() - SAMPLE])
    {
        sample.copy_from_slice(&stored[at..at + SAMPLE]);
    }
    samples[3][..8].copy_from_slice(&(stored.len() as u64).to_le_bytes());
    memo::hash(samples.as_flattened())
}
