//! Finds the groups of three digits in long numbers, from a mask with a bit for each digit.

use crate::simd::rarely;

/// Counts the digits that start a group of three, other than a number's first.
#[derive(Default)]
pub struct Groups {
    /// The digits of the block before.
    digits: u64,
    /// Where groups started in the last block that had a number of four digits or more.
    starts: u64,
    pub count: u64,
}

impl Groups {
    /// Takes the next block of `N` bytes.
    #[inline(always)]
    pub fn add<const N: u32>(&mut self, digits: u64) {
        let before = std::mem::replace(&mut self.digits, digits);
        let view = u128::from(digits) << 3 | u128::from(before >> (N - 3));
        let pairs = view & view >> 1;
        let fourth = (pairs & pairs >> 2) as u64;
        if fourth != 0 {
            rarely();
            // Only a number that had reached its fourth digit can have left a start behind.
            let carried = self.starts & before & before << 1 & before << 2 & before << 3;
            let fifth = digits << 4 | before >> (N - 4);
            let mut starts = fourth & (!fifth | carried >> (N - 3));
            let mut all = starts;
            loop {
                // Two steps to a test, which is enough for most numbers.
                starts = starts << 3 & fourth;
                all |= starts;
                starts = starts << 3 & fourth;
                all |= starts;
                if starts == 0 {
                    break;
                }
            }
            self.starts = all;
            self.count += u64::from(all.count_ones());
        }
    }
}
