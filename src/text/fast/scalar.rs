//! The pass over every byte: the specification of the SIMD routine, and its fallback.

use super::features::grams;
use super::weights::Weights;

/// The least that a byte unlike the one before it costs, in units, by the classes of the two.
/// Ordinary text costs well over the sum of these. Text built from the cheapest grams does not.
pub const FLOORS: [u8; 16] = [
    8, 40, 56, 12, // after lower case
    8, 12, 56, 12, // after upper case
    56, 56, 0, 56, // after a digit
    16, 16, 56, 10, // after anything else
];

#[derive(Default, PartialEq, Eq, Debug)]
pub struct Sums {
    /// The total of one stored weight for each byte.
    pub weights: u64,
    pub floor: u64,
    pub digit_groups: u64,
    pub has_wide: bool,
}

pub fn sums(weights: &Weights, text: &[u8]) -> Sums {
    let mut sums = Sums {
        has_wide: !text.is_ascii(),
        ..Sums::default()
    };
    let mut missed = false;
    grams(text, |gram| {
        let classes = usize::from(gram.classes & 15);
        let weight = weights.grams.get(gram.key);
        let fallback = weights.misses[usize::from(missed)][classes];
        missed = weight.is_none();
        sums.weights += u64::from(weight.unwrap_or(fallback.into()));
        sums.floor += u64::from(!gram.repeats) * u64::from(FLOORS[classes]);
        sums.digit_groups += u64::from(gram.starts_digit_group);
    });
    sums
}
