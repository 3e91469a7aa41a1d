//! A bounded list of what was kept last.

use std::collections::VecDeque;
use std::sync::Mutex;

const MOST_ENTRIES: usize = 256;

/// No thread waits for the lock, which a forked child would do for ever. It goes without instead.
pub struct Recent<T>(Mutex<VecDeque<T>>);

impl<T: Clone> Recent<T> {
    pub const fn new() -> Self {
        Recent(Mutex::new(VecDeque::new()))
    }

    /// The newest entry that passes `test`.
    pub fn find(&self, test: impl Fn(&T) -> bool) -> Option<T> {
        let entries = self.0.try_lock().ok()?;
        entries.iter().find(|&entry| test(entry)).cloned()
    }

    /// Adds `entry` in place of those that it `replaces`, and drops the oldest until the `size`s of
    /// the rest sum to `limit` or less.
    pub fn keep(
        &self,
        entry: T,
        replaces: impl Fn(&T) -> bool,
        size: impl Fn(&T) -> usize,
        limit: usize,
    ) {
        let Ok(mut entries) = self.0.try_lock() else {
            return;
        };
        entries.retain(|entry| !replaces(entry));
        entries.push_front(entry);
        entries.truncate(MOST_ENTRIES);
        let mut total = 0;
        entries.retain(|entry| {
            total += size(entry);
            total <= limit
        });
    }
}

#[test]
fn the_oldest_entries_make_room() {
    let recent = Recent::new();
    let kept = || Vec::from(recent.0.lock().unwrap().clone());
    (0..1000).for_each(|entry| recent.keep(entry, |_| false, |_| 0, 0));
    assert_eq!(kept().len(), MOST_ENTRIES);
    recent.keep(5, |&entry| entry == 999, |&entry| entry, 2000);
    assert_eq!(kept(), [5, 998, 997]);
}
