//! One family's weights, arranged for look-up.

use super::features::Key;
use super::format::{
    DIGIT_GROUP, GRAMS, LEVELS, MISSES, RUNS, SINGLES, SLOTS, START, Section, VERSION, WEIGHTS,
    WIDE_GRAMS,
};
use crate::once;
use std::sync::OnceLock;

pub type File = [u8; 1 + WEIGHTS];

static KEYS: &[u8; 1 + 4 * SLOTS] = include_bytes!("../../../../data/text/keys.bin");

/// A mask for each value of (entry - check) / `LEVELS`. Only a quotient of 0 means that the entry
/// belongs to the key with that check.
static FOUND: [u8; SLOTS / LEVELS as usize] = {
    let mut masks = [0; _];
    masks[0] = u8::MAX;
    masks
};

/// A hash table whose entries are the sum of a key's check and its weight. A spare entry at the end
/// lets a gather read any entry as the low half of a 32-bit word.
pub struct Slots(pub Box<[u16; SLOTS + 1]>);

impl Slots {
    /// Families share their keys, which are stored once and joined to the weights on first use.
    fn new(file: &File, section: Section) -> Self {
        let checks = &KEYS[1..].as_chunks::<2>().0[section.start..];
        let entry = |(&weight, &check)| u16::from_le_bytes(check).wrapping_add(u16::from(weight));
        let entries: Box<[u16]> = stored(file, section)
            .iter()
            .zip(checks)
            .map(entry)
            .chain([0])
            .collect();
        Self(
            entries
                .try_into()
                .expect("the section has a weight for each slot"),
        )
    }

    /// The key's weight and true, or `fallback` and false.
    #[inline]
    pub fn get(&self, key: Key, fallback: u8) -> (u64, bool) {
        let weight = self.0[usize::from(key.slot)].wrapping_sub(key.check);
        // Misses follow no pattern, so a branch would be mispredicted. The compiler would make one
        // of a comparison, but not of this look-up.
        let keep = FOUND[usize::from(weight / LEVELS)];
        ((weight as u8 & keep | fallback & !keep).into(), keep != 0)
    }
}

pub struct Weights {
    file: &'static File,
    wide_grams: OnceLock<Slots>,
    pub grams: Slots,
    pub misses: [[u8; 16]; 2],
    pub digit_group: i64,
    pub start: i64,
    #[cfg(target_arch = "x86_64")]
    pub constants: super::avx2::Constants,
}

impl Weights {
    pub fn new(file: &'static File) -> Self {
        assert_eq!([file[0], KEYS[0]], [VERSION; 2], "data/text needs a refit");
        let misses = stored(file, MISSES).as_chunks().0;
        let misses = [misses[0], misses[1]];
        let units = |section| sum(section, u64::from(stored(file, section)[0]), 1);
        Self {
            file,
            wide_grams: OnceLock::new(),
            grams: Slots::new(file, GRAMS),
            misses,
            digit_group: units(DIGIT_GROUP),
            start: units(START),
            #[cfg(target_arch = "x86_64")]
            constants: super::avx2::Constants::new(&misses),
        }
    }

    #[inline]
    pub fn wide_grams(&self) -> &Slots {
        once::made(&self.wide_grams, || Slots::new(self.file, WIDE_GRAMS))
    }

    /// The section of single characters, and that of runs after it.
    #[inline]
    pub fn singles_and_runs(&self) -> &[u8; 2 * SLOTS] {
        const { assert!(RUNS.start == SINGLES.start + SLOTS) };
        &self.file[1 + SINGLES.start..].as_chunks().0[0]
    }

    #[inline]
    pub fn characters(&self, section: Section) -> &[u8; SLOTS] {
        &stored(self.file, section).as_chunks().0[0]
    }
}

#[inline]
fn stored(file: &File, section: Section) -> &[u8] {
    &file[1 + section.start..][..section.len]
}

/// The units that `count` weights of a section stand for, given the total of their stored bytes.
#[inline]
pub fn sum(section: Section, total: u64, count: usize) -> i64 {
    section.step * (total as i64 - section.zero * count as i64)
}
