//! What the characters outside ASCII add to a count.
//!
//! [`scalar`] is the specification, and is quickest for a few stray characters. Text in other
//! scripts changes between widths at random, so [`batched`] takes it with no branch on the text: it
//! collects the characters that matter, and does each step for all of them in a loop that the
//! compiler turns into vector instructions.

use std::hint::select_unpredictable as pick;

use super::features::{self, EDGE, WIDE_FACTOR};
use super::format::{LEVELS, RUNS, SINGLES, WIDE_GRAMS};
use super::weights::{Weights, sum};
use crate::simd;

/// The totals of stored weights.
#[derive(Default, PartialEq, Eq, Debug)]
pub struct WideSums {
    /// The weights of single characters, in steps of [`SINGLES`].
    pub alone: u64,
    /// The weights of pairs and triples, in units.
    pub joined: i64,
}

pub fn scalar(weights: &Weights, text: &[u8]) -> WideSums {
    let (singles, runs) = (weights.characters(SINGLES), weights.characters(RUNS));
    let slots = weights.wide_grams();
    let mut sums = WideSums::default();
    features::wide_chars(text, |wide| {
        let Some([pair, triple]) = wide.keys else {
            sums.alone += u64::from(runs[usize::from(wide.single)]);
            return;
        };
        let weight = |key| slots.get(key, WIDE_GRAMS.zero as u8).0;
        sums.alone += u64::from(singles[usize::from(wide.single)]);
        sums.joined += sum(WIDE_GRAMS, weight(pair) + weight(triple), 2);
    });
    sums
}

/// Whether a sample of the bytes says that [`batched`] is the quicker. Both give the same sums.
pub fn is_dense(text: &[u8]) -> bool {
    const SAMPLES: usize = 16;
    let sampled = (0..SAMPLES).map(|n| text[n * text.len() / SAMPLES]);
    text.len() >= 2 * BLOCK && sampled.filter(|byte| !byte.is_ascii()).count() >= 2
}

const BLOCK: usize = 64;
/// Characters are collected until there are this many, which one more block may overshoot.
const BATCH: usize = 192;
const ROOM: usize = BATCH + BLOCK;
/// Each step runs on a multiple of this many characters.
const ROW: usize = 16;

struct Batch {
    /// The first four bytes from the start of each character.
    bytes: [u32; ROOM],
    len: usize,
    /// The last two characters of the batch before, then this batch's.
    codes: [u32; 2 + ROOM],
    /// The keys of pairs and triples have the slot in their high half and the check in their low.
    pairs: [u32; ROOM],
    triples: [u32; ROOM],
    singles: [u32; ROOM],
}

/// `text` is valid UTF-8.
#[inline(always)]
pub fn batched(weights: &Weights, text: &[u8]) -> WideSums {
    let mut batch = Batch {
        bytes: [0; _],
        len: 0,
        codes: [0; _],
        pairs: [0; _],
        triples: [0; _],
        singles: [0; _],
    };
    if text.first().is_some_and(|first| !first.is_ascii()) {
        batch.codes[1] = EDGE.into();
    }
    let (mut sums, mut after_wide) = (WideSums::default(), 0);
    for start in (0..text.len()).step_by(BLOCK) {
        let (rest, mut padded) = (&text[start..], [0; BLOCK + 4]);
        let (view, inside) = match rest.first_chunk() {
            Some(view) => (view, u64::MAX),
            None => {
                padded[..rest.len()].copy_from_slice(rest);
                (&padded, !u64::MAX.unbounded_shl(rest.len() as u32))
            }
        };
        let [wide, second_bits] = simd::top_two_bits(&view.as_chunks().0[0]);
        let [next, second] = [BLOCK, BLOCK + 1].map(|at| u64::from(view[at] >> 7));
        // An ASCII character is priced if it follows a wide one. The two before a wide one are
        // collected too, as its context.
        let before_wide = wide >> 1 | wide >> 2 | (next | second) << 63 | next << 62;
        let ascii = !wide & (wide << 1 | after_wide | before_wide);
        after_wide = wide >> 63;
        batch.collect(view, (wide & second_bits | ascii) & inside);
        if batch.len >= BATCH {
            batch.price(weights, &mut sums);
        }
    }
    batch.price(weights, &mut sums);
    sums
}

impl Batch {
    #[inline(always)]
    fn collect(&mut self, view: &[u8; BLOCK + 4], mut starts: u64) {
        let room = &mut self.bytes[self.len..][..BLOCK];
        self.len += starts.count_ones() as usize;
        // Eight at a time, which makes the loop's end easier to predict. Any extra is overwritten.
        for eight in room.as_chunks_mut::<8>().0 {
            if starts == 0 {
                break;
            }
            for bytes in eight {
                let at = starts.trailing_zeros() as usize;
                *bytes = u32::from_le_bytes(view[at..].as_chunks().0[0]);
                starts &= starts.wrapping_sub(1);
            }
        }
    }

    #[inline(always)]
    fn price(&mut self, weights: &Weights, sums: &mut WideSums) {
        let len = std::mem::take(&mut self.len);
        let padded = len.next_multiple_of(ROW).min(ROOM);
        for i in 0..padded {
            self.codes[2 + i] = decode(self.bytes[i]);
        }
        for i in 0..padded {
            let [first, second, code] = [self.codes[i], self.codes[i + 1], self.codes[i + 2]];
            let is_letter = (second | 0x20).wrapping_sub(b'a'.into()) < 26;
            let first = pick((second >= 0x80) | is_letter & (first < 0x80), first, 0);
            let in_run = (first == second) & (second == code);
            [self.pairs[i], self.triples[i]] = high_halves([first, second, code]);
            self.singles[i] = single(code) | u32::from(in_run) << 16;
        }
        let slots = &weights.wide_grams().0;
        let characters = weights.singles_and_runs();
        // Each key is replaced by its slot's entry minus its check. If the key owns the slot, that
        // difference is small, and is its weight.
        let look_up = |key: u32| u32::from(slots[key as usize >> 16].wrapping_sub(key as u16));
        for i in 0..padded {
            self.pairs[i] = look_up(self.pairs[i]);
            self.triples[i] = look_up(self.triples[i]);
            self.bytes[i] = characters[self.singles[i] as usize % characters.len()].into();
        }
        let (mut alone, mut joined) = (0, 0);
        for i in 0..padded {
            let priced =
                ((i as u32) < len as u32) & (self.codes[i + 1] | self.codes[i + 2] >= 0x80);
            let weight = |found: u32| {
                let weight = found as i32 - WIDE_GRAMS.zero as i32;
                pick(found < LEVELS.into(), weight, 0)
            };
            let both = weight(self.pairs[i]) + weight(self.triples[i]);
            alone += pick(priced, self.bytes[i], 0);
            joined += pick(priced & (self.singles[i] >> 16 == 0), both, 0);
        }
        sums.alone += u64::from(alone);
        sums.joined += WIDE_GRAMS.step * i64::from(joined);
        self.codes.copy_within(len..len + 2, 0);
    }
}

/// The character that the bytes of a little-endian word begin with.
#[inline(always)]
fn decode(bytes: u32) -> u32 {
    let (lead, tail) = (bytes & 0xFF, |n: u32| bytes >> (8 * n) & 0x3F);
    let two = (lead & 0x1F) << 6 | tail(1);
    let three = two << 6 | tail(2);
    let four = (three << 6 | tail(3)) & 0x1F_FFFF;
    let long = pick(lead < 0xF0, three, four);
    pick(lead < 0xE0, pick(lead < 0x80, lead, two), long)
}

/// [`features::single`], with no branch.
#[inline(always)]
fn single(code: u32) -> u32 {
    let emoji = code.wrapping_sub(0x1_F300);
    let astral = pick(
        emoji < 0x800,
        emoji.wrapping_add(0xD800),
        (code >> 12).min(0x7F),
    );
    pick(code < 0x1_0000, pick(code < 0x80, 0, code), astral)
}

/// The high halves of the rolling hashes of the last two characters, and of all three.
///
/// AVX2 has no 64-bit multiplication, so each factor is split in two. Its low half gives a wide
/// product, for the carry, and its high half a product of only 32 bits.
#[inline(always)]
fn high_halves([first, second, third]: [u32; 3]) -> [u32; 2] {
    let plus = |(low, high): (u64, u32), number: u32, power| {
        let factor = WIDE_FACTOR.wrapping_pow(power);
        let low = low + u64::from(number) * u64::from(factor as u32);
        (
            low,
            high.wrapping_add(number.wrapping_mul((factor >> 32) as u32)),
        )
    };
    let shared = plus(plus((0, 0), third, 1), second, 2);
    [plus(shared, 1, 2), plus(shared, first + 1, 3)]
        .map(|(low, high)| high.wrapping_add((low >> 32) as u32))
}
