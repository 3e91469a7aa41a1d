//! The layout of the files in `data/text`. The fitting program compiles this file too.
//!
//! `keys.bin` is [`VERSION`], then the little-endian check of the n-gram that owns each slot:
//! byte grams first, then wide pairs and triples. A family's file is [`VERSION`], then one byte
//! for each weight, in the order of the sections below.

pub const VERSION: u8 = 1;

/// Costs are fixed-point numbers with this many units to a token.
pub const UNIT: u64 = 64;

pub const SLOTS: usize = 1 << 16;

/// Weights in slots stay below this, so that a slot can hold a check and a weight as their sum.
pub const LEVELS: u16 = 128;

/// A run of weights. A stored byte stands for `step * (byte - zero)` units.
#[derive(Clone, Copy)]
pub struct Section {
    pub start: usize,
    pub len: usize,
    pub step: i64,
    pub zero: i64,
}

impl Section {
    const fn then(self, len: usize, step: i64, zero: i64) -> Self {
        let start = self.start + self.len;
        Self {
            start,
            len,
            step,
            zero,
        }
    }
}

/// Byte grams that own a slot.
pub const GRAMS: Section = Section {
    start: 0,
    len: SLOTS,
    step: 1,
    zero: 16,
};
/// Pairs and triples of wide characters that own a slot. Others add nothing.
pub const WIDE_GRAMS: Section = GRAMS.then(SLOTS, 2, 80);
/// Single wide characters.
pub const SINGLES: Section = WIDE_GRAMS.then(SLOTS, 4, 0);
/// Single wide characters within a run of themselves.
pub const RUNS: Section = SINGLES.then(SLOTS, SINGLES.step, SINGLES.zero);
/// Byte grams without a slot, by their classes: 16 after a gram with a slot, 16 after one without.
pub const MISSES: Section = RUNS.then(32, GRAMS.step, GRAMS.zero);
/// Each further group of three digits in a number.
pub const DIGIT_GROUP: Section = MISSES.then(1, 1, 32);
/// Each string.
pub const START: Section = DIGIT_GROUP.then(1, 1, 64);

pub const WEIGHTS: usize = START.start + START.len;
