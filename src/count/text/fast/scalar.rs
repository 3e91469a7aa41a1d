//! The pass over every byte: the specification of the SIMD routine, and its fallback.

use super::features::grams;
use super::weights::Weights;

#[derive(Default, PartialEq, Eq, Debug)]
pub struct Sums {
    /// The total of one stored weight for each byte.
    pub weights: u64,
    /// The runs of letters or wide characters, leaving out a run that ends the text.
    pub words: u64,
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
        let fallback = weights.misses[usize::from(missed)][classes];
        let (weight, found) = weights.grams.get(gram.key, fallback);
        missed = !found;
        sums.weights += weight;
        sums.words += u64::from(gram.ends_word);
        sums.digit_groups += u64::from(gram.starts_digit_group);
    });
    sums
}
