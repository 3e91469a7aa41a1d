//! The process's table of known prefixes. It holds hashes, offsets and sums, and no text.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use super::{Checkpoint, End};

const SLOTS: usize = 2048;
/// The most prefixes in a slot. Conversations that begin alike share one until they have grown.
const WAYS: usize = 16;
/// Past this, slots are emptied in turn.
const MOST_BYTES: usize = 32 << 20;

/// The first items of a list.
#[derive(Clone)]
pub struct Prefix {
    /// What it is found by. Many prefixes can share a key.
    pub key: u64,
    pub end: End,
    /// How many items it would put on a tape.
    pub items: usize,
    /// The hash of the shorter prefix that it was counted from.
    pub parent: Option<u128>,
    /// `None` for a list of tools.
    pub checkpoint: Option<Arc<Checkpoint>>,
}

#[repr(align(64))]
struct Slot(Mutex<Entries>);

struct Entries {
    /// Oldest first.
    prefixes: Vec<Prefix>,
    /// The high halves of the latest keys that were seen but have no prefix yet, newest first.
    seen: [u32; 8],
}

pub struct Table {
    slots: [Slot; SLOTS],
    bytes: AtomicUsize,
    next_to_empty: AtomicUsize,
}

pub static TABLE: Table = Table::new();

impl Table {
    const fn new() -> Self {
        Table {
            slots: [const {
                Slot(Mutex::new(Entries {
                    prefixes: Vec::new(),
                    seen: [0; _],
                }))
            }; _],
            bytes: AtomicUsize::new(0),
            next_to_empty: AtomicUsize::new(0),
        }
    }

    /// `None` if the slot is locked. Waiting could take for ever in a forked child, and a count is
    /// right without the table.
    fn slot(&self, key: u64) -> Option<MutexGuard<'_, Entries>> {
        self.slots[key as usize % SLOTS].0.try_lock().ok()
    }

    /// The prefixes under `key` of at most `length`, the longest first.
    pub fn under(&self, key: u64, length: usize) -> Vec<Prefix> {
        let Some(entries) = self.slot(key) else {
            return Vec::new();
        };
        let fits = |prefix: &&Prefix| prefix.key == key && prefix.end.length <= length;
        let mut found: Vec<_> = entries.prefixes.iter().filter(fits).cloned().collect();
        found.sort_by_key(|prefix| std::cmp::Reverse(prefix.end.length));
        found
    }

    pub fn was_seen(&self, key: u64) -> bool {
        self.slot(key)
            .is_some_and(|entries| entries.seen.contains(&((key >> 32) as u32)))
    }

    pub fn note_seen(&self, key: u64) {
        if let Some(mut entries) = self.slot(key) {
            entries.seen.rotate_right(1);
            entries.seen[0] = (key >> 32) as u32;
        }
    }

    /// Adds `prefix` in place of any with its hash, and of the one whose hash is `obsolete`.
    pub fn keep(&self, prefix: Prefix, obsolete: Option<u128>) {
        if prefix.bytes() > MOST_BYTES / 8 {
            return;
        }
        if let Some(mut entries) = self.slot(prefix.key) {
            self.remove(&mut entries, prefix.key, [Some(prefix.end.hash), obsolete]);
            if entries.prefixes.len() == WAYS {
                self.bytes
                    .fetch_sub(entries.prefixes.remove(0).bytes(), Relaxed);
            }
            self.bytes.fetch_add(prefix.bytes(), Relaxed);
            entries.prefixes.push(prefix);
        }
        self.make_room();
    }

    /// Removes `prefix`, and the one that it was counted from.
    pub fn forget(&self, prefix: &Prefix) {
        if let Some(mut entries) = self.slot(prefix.key) {
            self.remove(
                &mut entries,
                prefix.key,
                [Some(prefix.end.hash), prefix.parent],
            );
        }
    }

    fn make_room(&self) {
        for _ in (0..SLOTS).take_while(|_| self.bytes.load(Relaxed) > MOST_BYTES) {
            if let Some(mut entries) = self.slot(self.next_to_empty.fetch_add(1, Relaxed) as u64) {
                let freed = entries.prefixes.drain(..).map(|prefix| prefix.bytes());
                self.bytes.fetch_sub(freed.sum(), Relaxed);
            }
        }
    }

    fn remove(&self, entries: &mut Entries, key: u64, hashes: [Option<u128>; 2]) {
        let matches =
            |prefix: &mut Prefix| prefix.key == key && hashes.contains(&Some(prefix.end.hash));
        for removed in entries.prefixes.extract_if(.., matches) {
            self.bytes.fetch_sub(removed.bytes(), Relaxed);
        }
    }
}

impl Prefix {
    fn bytes(&self) -> usize {
        size_of::<Prefix>() + self.checkpoint.as_ref().map_or(0, |saved| saved.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shapes::Api;

    #[test]
    fn the_table_keeps_to_its_bounds() {
        let table = Table::new();
        let prefix = |key: u64, number: usize, bytes| {
            let mut checkpoint = Checkpoint::new(0, Api::ALL[0], None, Vec::new());
            checkpoint.bytes = bytes;
            Prefix {
                key,
                end: End {
                    length: number,
                    sample: 0,
                    hash: number as u128,
                },
                items: number,
                parent: None,
                checkpoint: Some(Arc::new(checkpoint)),
            }
        };
        (0..100).for_each(|number| table.keep(prefix(7, number, 0), None));
        let kept = table.under(7, usize::MAX);
        assert!((kept.iter().map(|prefix| prefix.end.length)).eq((100 - WAYS..100).rev()));

        (0..1000).for_each(|key| table.keep(prefix(key, 1, 1 << 20), None));
        let all = (0..1000).flat_map(|key| table.under(key, usize::MAX));
        let bytes: usize = all.map(|prefix| prefix.bytes()).sum();
        assert_eq!(bytes, table.bytes.load(Relaxed));
        assert!((MOST_BYTES / 2..=MOST_BYTES).contains(&bytes));
    }
}
