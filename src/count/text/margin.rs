//! How far a fast count may fall short, beyond the flat share that every fast count is given.
//!
//! A table is right on average, over varied text of the kinds that it was fitted to. The flat share
//! covers that. This covers the rest: strings too short to average out, characters outside ASCII,
//! dense text, text that repeats one error many times, and text that no person or program
//! ordinarily writes. `tools/text/search.py` measures it.

use super::fast::{Cost, Table, UNIT};
use super::{Measure, Vocabulary};
use crate::simd;

// These five are percentages.
/// How much of a short string's error the flat share is taken to cover.
const SHORT_STRING_CREDIT: u64 = 8;
/// The further margin on characters outside ASCII.
const WIDE_SHARE: u64 = 14;
/// The most further margin that a string gets for being denser than prose or code.
const DENSE_SHARE: u64 = 12;
/// The further margin on a repetitive or irregular stretch, when its sample is counted with another
/// family's vocabulary.
const STAND_IN_SHARE: u64 = 8;
/// As `STAND_IN_SHARE`, for a stretch that repeats only a few words. It applies to the tokens
/// beyond the first of each word.
const SPLIT_WORD_SHARE: u64 = 50;

/// Repetition is looked for in each stretch of this many bytes, unless the stretch is shorter than
/// `SHORTEST_STRETCH`.
const STRETCH: usize = 4096;
const SHORTEST_STRETCH: usize = 96;
/// In a string of several stretches, only this many bytes of each odd stretch are counted exactly.
const SAMPLE: usize = 512;
/// Text is dense if it costs more than this many units a byte, which is a token for every two bytes.
const DENSE: u64 = UNIT / 2;

#[inline]
pub fn measure(table: Table, utf8: &[u8]) -> Measure {
    let cost = table.detailed_cost(utf8);
    let mut margin = for_few_tokens(cost.units) + for_unusual_text(table, cost, utf8.len());
    if utf8.len() >= SHORTEST_STRETCH {
        let is_dense = cost.units > DENSE * utf8.len() as u64;
        margin += for_odd_stretches(table, utf8, is_dense);
    }
    Measure {
        units: cost.units,
        margin,
    }
}

/// Independent errors grow as the square root of the count, until the flat share overtakes them.
/// Each string gets this margin in full, since many messages may be the same string.
#[inline]
fn for_few_tokens(units: u64) -> u64 {
    let root = ((units.saturating_sub(UNIT) * UNIT) as i64 as f32).sqrt() as u32 as u64;
    root.saturating_sub(units * SHORT_STRING_CREDIT / 100)
}

#[inline]
fn for_unusual_text(table: Table, cost: Cost, bytes: usize) -> u64 {
    // Ordinary prose and code seldom cost more units a byte than this.
    let ordinary = match table {
        Table::ClaudeNew => 30,
        Table::ClaudeOld | Table::Gemini => 25,
        _ => 21,
    };
    let excess = cost.units.saturating_sub(ordinary * bytes as u64);
    excess.min(cost.units * DENSE_SHARE / 100) + cost.wide * WIDE_SHARE / 100
}

/// What the table misses on the stretches that repeat or are irregular, by exact counts of samples.
fn for_odd_stretches(table: Table, utf8: &[u8], is_dense: bool) -> u64 {
    let sample_len = if utf8.len() > STRETCH {
        SAMPLE
    } else {
        STRETCH
    };
    let margin = |stretch: &[u8]| {
        let (few_words, is_odd) = simd::vectorised(
            #[inline(always)]
            || match has_few_grams(stretch) {
                true => (true, true),
                false => (
                    false,
                    is_periodic(stretch) || is_irregular(stretch, is_dense),
                ),
            },
        );
        if !is_odd {
            return 0;
        }
        let len = stretch.len().min(sample_len);
        let sample = &stretch[(stretch.len() - len) / 2..][..len];
        shortfall(table, sample, few_words) * stretch.len() as u64 / len as u64
    };
    let is_long = |stretch: &&[u8]| stretch.len() >= SHORTEST_STRETCH;
    utf8.chunks(STRETCH).filter(is_long).map(margin).sum()
}

/// Whether the middle of a stretch is unlike the text that the tables were fitted to: letters and
/// blanks with no punctuation, as in pieces of words; control bytes, as in UTF-16 read as UTF-8; or
/// a few signs in any order, as in a grid.
#[inline(always)]
fn is_irregular(stretch: &[u8], is_dense: bool) -> bool {
    const LOOKED_AT: usize = 192;
    const FEW_SIGNS: u32 = 10;
    let Some(start) = stretch.len().checked_sub(LOOKED_AT) else {
        return false;
    };
    let middle: &[u8; LOOKED_AT] = &stretch[start / 2..].as_chunks().0[0];
    // Counting in bytes, with no branch, lets the compiler use whole vectors.
    let (mut plain, mut controls) = (0_u8, 0_u8);
    for &byte in middle {
        plain += u8::from(((byte | 0x20).wrapping_sub(b'a') < 26) | (byte <= b' '));
        controls += u8::from(byte < b'\t');
    }
    let has_few_signs = || {
        let seen = middle
            .iter()
            .fold(0_u128, |seen, byte| seen | 1 << (byte & 127));
        middle.is_ascii() && seen.count_ones() <= FEW_SIGNS
    };
    usize::from(plain) == LOOKED_AT
        || usize::from(controls) >= LOOKED_AT / 8
        || is_dense && has_few_signs()
}

/// Whether many of 32 scattered 4-grams are alike, as when one word is repeated with varying
/// separators.
#[inline(always)]
fn has_few_grams(stretch: &[u8]) -> bool {
    const PROBES: usize = 32;
    const MANY: u32 = 12;
    const WHOLE: usize = 64 * PROBES;
    // Where to probe, in `WHOLE`ths of the stretch. The steps are uneven, so that they cannot line
    // up with text that repeats. Each half of the probes is spread over the whole stretch.
    const PLACES: [[usize; PROBES / 2]; 2] = {
        let (mut places, mut probe) = ([[0; _]; _], 0);
        while probe < PROBES {
            places[probe % 2][probe / 2] = 64 * probe + probe * probe * 23 % 61;
            probe += 1;
        }
        places
    };
    let (mut seen, mut alike, last) = ([false; 1 << 10], 0, stretch.len() - 4);
    for half in &PLACES {
        for place in half {
            let at = (place * last / WHOLE).min(last);
            let gram = u32::from_le_bytes(stretch[at..at + 4].as_chunks().0[0]);
            let hash = gram.wrapping_mul(0x9E37_79B9) >> 22;
            let was_seen = std::mem::replace(&mut seen[hash as usize], true);
            // Indentation repeats in ordinary code, and the tables count it well.
            alike += u32::from(was_seen & (gram != u32::from_le_bytes(*b"    ")));
        }
        // Half the probes are enough to clear ordinary text.
        if alike < 2 {
            return false;
        }
    }
    alike >= MANY
}

/// Whether the middle third repeats exactly, as a line or a paragraph may.
#[inline(always)]
fn is_periodic(stretch: &[u8]) -> bool {
    const ROW: usize = 64;
    const START: usize = 32;
    const LONGEST_PERIOD: usize = 1024;
    /// In a long run of one byte every place is a candidate, and each try can read the whole third.
    const MOST_TRIES: usize = 32;
    let third = stretch.len() / 3;
    if third < 4 * START {
        return false;
    }
    let (rest, mut tries) = (&stretch[third..], 0);
    let start: &[u8; START] = &rest.as_chunks().0[0];
    for first in (1..=third.min(LONGEST_PERIOD)).step_by(ROW) {
        // Three bytes rule out most places, for less than it would cost to build a searcher.
        let window: &[u8; ROW + START] = &rest[first..].as_chunks().0[0];
        let mut flags = [0; ROW];
        for (n, flag) in flags.iter_mut().enumerate() {
            let same = |at: usize| window[n + at] == start[at];
            *flag = u8::from(same(0) & same(START / 2) & same(START - 1)) << 7;
        }
        let mut places = simd::top_two_bits(&flags)[0];
        while places != 0 && tries < MOST_TRIES {
            let again = &rest[first + places.trailing_zeros() as usize..];
            if again.starts_with(start) {
                if again.starts_with(&rest[..third]) {
                    return true;
                }
                tries += 1;
            }
            places &= places - 1;
        }
    }
    false
}

/// How many units the table may be short on `sample`, judged by an exact count of it.
#[cold]
fn shortfall(table: Table, sample: &[u8], few_words: bool) -> u64 {
    // The cuts may have split a character.
    let sample = String::from_utf8_lossy(sample);
    let sample = sample.trim_matches(char::REPLACEMENT_CHARACTER);
    let (reference, vocabulary) = match table {
        Table::O200k => (table, Vocabulary::O200k),
        Table::ClaudeOld => (table, Vocabulary::Claude3),
        Table::ClaudeNew => (table, Vocabulary::Claude4_8),
        _ => (Table::Cl100k, Vocabulary::Cl100k),
    };
    let exact = UNIT * vocabulary.count_sample(sample);
    let short = exact.saturating_sub(reference.cost(sample.as_bytes()));
    if reference == table {
        return short;
    }
    // Vocabularies agree on the words that are one token, and split the others each in its own way.
    let words = UNIT * sample.split_whitespace().count() as u64;
    let own = table.cost(sample.as_bytes());
    let split = exact.max(own).saturating_sub(words) * u64::from(few_words);
    let margin = short + (own * STAND_IN_SHARE + split * SPLIT_WORD_SHARE) / 100;
    // No token is shorter than a byte.
    margin.min((UNIT * sample.len() as u64).saturating_sub(own))
}
