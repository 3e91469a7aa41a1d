//! The count of a string, with its margin.

use std::ops::AddAssign;

use super::{UNIT, tokens};

/// A packed measure keeps the margin in this many low bits, as a share of the count.
const SHARE_BITS: u32 = 12;
/// The share that stands for the whole count.
const WHOLE_SHARE: u64 = 512;

/// Both figures are in [`UNIT`]s, so that a sum over many strings is rounded once.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Measure {
    pub units: u64,
    /// What an upper bound must add, beyond its flat share of every fast count.
    pub margin: u64,
}

impl Measure {
    /// A count with no margin of its own.
    pub fn plain(units: u64) -> Self {
        Measure { units, margin: 0 }
    }

    /// Rounds the count to whole tokens.
    #[inline]
    pub fn whole(self) -> Self {
        Measure {
            units: UNIT * tokens(self.units),
            ..self
        }
    }

    /// Makes one number for the memo. The margin is rounded, and capped at eight times the count.
    #[inline]
    pub fn packed(self) -> u64 {
        let share = (self.margin * WHOLE_SHARE) as f32 / self.units.max(1) as f32;
        self.units << SHARE_BITS | ((share + 0.5) as u64).min((1 << SHARE_BITS) - 1)
    }

    #[inline]
    pub fn unpacked(packed: u64) -> Self {
        let (units, share) = (packed >> SHARE_BITS, packed % (1 << SHARE_BITS));
        let margin = units * share / WHOLE_SHARE;
        Measure { units, margin }
    }
}

impl AddAssign for Measure {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.units += other.units;
        self.margin += other.margin;
    }
}
