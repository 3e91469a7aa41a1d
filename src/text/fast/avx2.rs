//! The pass over every byte, 32 at a time. `scalar` is its twin.
#![allow(unsafe_code)]

use super::features::{CHECK_FACTOR, CLASSES, DIGIT, EDGE, SLOT_FACTOR, WIDE, fold};
use super::format::{LEVELS, SLOTS};
use super::scalar::{FLOORS, Sums};
use super::weights::Weights;
use std::arch::x86_64::*;
use std::hint::black_box;

const LANES: usize = 32;

/// `None` on a processor without AVX2.
#[inline]
pub fn sums(weights: &Weights, text: &[u8]) -> Option<Sums> {
    let usable = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt");
    // SAFETY: the callee needs only the features that the line above found.
    usable.then(|| unsafe { scan(weights, text) })
}

#[target_feature(enable = "avx2,popcnt")]
fn scan(weights: &Weights, text: &[u8]) -> Sums {
    let Some((&first, rest)) = text.split_first() else {
        return Sums::default();
    };
    // A lane holds the byte after the one it prices, so the last block always has a lane in use.
    let (blocks, tail) = rest.as_chunks::<LANES>();
    let mut reader = Reader::new(first);
    let mut pricer = Pricer::new(weights);
    let all = splat(0xff);
    // Slots are worked out a block ahead of their look-ups, which hides the latency of both.
    let mut slots = [[0; LANES]; 2];
    if let Some((head, blocks)) = blocks.split_first() {
        let mut pending = reader.read(load(head), all, &mut slots[0]);
        let [mut ready, mut spare] = black_box(slots.each_mut());
        for block in blocks {
            let next = reader.read(load(block), all, spare);
            pricer.add::<LANES>(pending, ready, all);
            pending = next;
            (ready, spare) = (spare, ready);
        }
        pricer.add::<LANES>(pending, ready, all);
    }
    let lanes = load(&const { counting() });
    let used = _mm256_cmpgt_epi8(splat(tail.len() as u8 + 1), lanes);
    let in_tail = _mm256_cmpgt_epi8(splat(tail.len() as u8), lanes);
    let bytes = _mm256_blendv_epi8(splat(EDGE), load_short(tail), in_tail);
    let last = reader.read(bytes, used, &mut slots[0]);
    let slots = black_box(&slots[0]);
    match tail.len() {
        ..8 => pricer.add::<8>(last, slots, used),
        8..16 => pricer.add::<16>(last, slots, used),
        _ => pricer.add::<LANES>(last, slots, used),
    }
    Sums {
        weights: total(pricer.total),
        floor: total(reader.floor),
        digit_groups: reader.digit_groups,
        has_wide: _mm256_movemask_epi8(reader.seen) != 0,
    }
}

/// What pricing a block needs besides its slots.
#[derive(Clone, Copy)]
struct Block {
    checks: [__m256i; 2],
    classes: __m256i,
}

/// Works out the features of successive blocks.
struct Reader {
    previous: __m256i,
    seen: __m256i,
    floor: __m256i,
    /// A bit for each digit: the latest block in the high half, the one before in the low.
    digits: u64,
    /// Likewise for the digits that start a group other than the first.
    groups: u64,
    digit_groups: u64,
}

impl Reader {
    #[target_feature(enable = "avx2")]
    fn new(first: u8) -> Self {
        let folded = fold(first);
        Self {
            previous: _mm256_set1_epi32(i32::from_le_bytes([EDGE, EDGE, EDGE, folded])),
            seen: splat(first),
            floor: splat(0),
            digits: 0,
            groups: 0,
            digit_groups: 0,
        }
    }

    #[inline]
    #[target_feature(enable = "avx2,popcnt")]
    fn read(&mut self, bytes: __m256i, used: __m256i, slots: &mut [u16; LANES]) -> Block {
        let d = fold_all(bytes);
        let carried = _mm256_permute2x128_si256::<0x21>(self.previous, d);
        let c = _mm256_alignr_epi8::<15>(d, carried);
        let b = _mm256_alignr_epi8::<14>(d, carried);
        let a = _mm256_alignr_epi8::<13>(d, carried);
        self.previous = d;
        self.seen = _mm256_or_si256(self.seen, bytes);
        self.count_digit_groups(_mm256_movemask_epi8(_mm256_cmpeq_epi8(c, splat(DIGIT))) as u32);

        let class = |table, bytes| {
            pick(
                table,
                _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), splat(15)),
            )
        };
        let classes = _mm256_or_si256(
            class(&CLASSES.map(|class| 4 * class), b),
            class(&CLASSES, c),
        );
        let changes = _mm256_andnot_si256(_mm256_cmpeq_epi8(b, c), used);
        self.floor = add_bytes(
            self.floor,
            _mm256_and_si256(pick(&FLOORS, classes), changes),
        );

        let blank = |bytes, top_bit| _mm256_blendv_epi8(bytes, splat(0), top_bit);
        let a = blank(
            a,
            _mm256_or_si256(_mm256_xor_si256(b, c), _mm256_andnot_si256(b, a)),
        );
        let b = blank(b, _mm256_andnot_si256(c, b));
        let d = blank(d, _mm256_xor_si256(c, d));
        let before = [_mm256_unpacklo_epi8(b, a), _mm256_unpackhi_epi8(b, a)];
        let here = [_mm256_unpacklo_epi8(d, c), _mm256_unpackhi_epi8(d, c)];
        let times = |half, factor: u16| _mm256_mullo_epi16(half, _mm256_set1_epi16(factor as i16));
        let halves = [0, 1].map(|i| _mm256_add_epi16(times(before[i], SLOT_FACTOR), here[i]));
        // SAFETY: both are 64 bytes of plain integers.
        *slots = unsafe { std::mem::transmute::<[__m256i; 2], [u16; LANES]>(halves) };
        let checks = [
            times(before[0], CHECK_FACTOR),
            times(before[1], CHECK_FACTOR),
        ];
        Block { checks, classes }
    }

    #[inline]
    #[target_feature(enable = "popcnt")]
    fn count_digit_groups(&mut self, mask: u32) {
        self.digits = self.digits >> LANES | u64::from(mask) << LANES;
        let two = self.digits & self.digits << 1;
        let four = two & two << 2 & u64::MAX << LANES;
        let mut starts = self.digits & !two | self.groups >> LANES;
        self.groups = 0;
        while four != 0 && starts != 0 {
            starts = starts << 3 & four;
            self.groups |= starts;
            self.digit_groups += u64::from(starts.count_ones());
        }
    }
}

/// Adds up the weights of successive blocks.
struct Pricer<'a> {
    weights: &'a Weights,
    entries: &'a [u16; SLOTS],
    /// The top bit of a lane is set where the previous block found no weight.
    missed: __m256i,
    total: __m256i,
}

impl<'a> Pricer<'a> {
    #[target_feature(enable = "avx2")]
    fn new(weights: &'a Weights) -> Self {
        Self {
            weights,
            entries: &weights.grams.0,
            missed: splat(0),
            total: splat(0),
        }
    }

    /// Looks up the first `N` lanes, which include all that are `used`.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn add<const N: usize>(&mut self, block: Block, slots: &[u16; LANES], used: __m256i) {
        // Unpacking left lanes 0-7 and 16-23 in the first half, and the others in the second.
        let eight = |at: usize, lane: usize| {
            let entry = |i: usize| self.entries[usize::from(slots[at + i])] as i16;
            if lane >= N {
                return _mm_setzero_si128();
            }
            _mm_setr_epi16(
                entry(0),
                entry(1),
                entry(2),
                entry(3),
                entry(4),
                entry(5),
                entry(6),
                entry(7),
            )
        };
        let half = |i: usize| {
            let entries = _mm256_setr_m128i(eight(16 * i, 8 * i), eight(16 * i + 8, 8 * i + 16));
            let weights = _mm256_sub_epi16(entries, block.checks[i]);
            _mm256_min_epu16(weights, _mm256_set1_epi16(LEVELS as i16))
        };
        let found = _mm256_packus_epi16(half(0), half(1));
        let carried = _mm256_permute2x128_si256::<0x21>(self.missed, found);
        let after_miss = _mm256_alignr_epi8::<15>(found, carried);
        self.missed = found;
        let fallback = |i: usize| pick(&self.weights.misses[i], block.classes);
        let fallback = _mm256_blendv_epi8(fallback(0), fallback(1), after_miss);
        let weights = _mm256_blendv_epi8(found, fallback, found);
        self.total = add_bytes(self.total, _mm256_and_si256(weights, used));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn fold_all(bytes: __m256i) -> __m256i {
    let within = |bytes, first: u8, count: u8| {
        _mm256_cmpgt_epi8(
            splat(0x80 + count),
            _mm256_add_epi8(bytes, splat(0x80 - first)),
        )
    };
    let letters = within(_mm256_or_si256(bytes, splat(0x20)), b'a', 26);
    let top_bits = _mm256_and_si256(letters, splat(0x80));
    let folded = _mm256_or_si256(_mm256_min_epu8(bytes, splat(WIDE)), top_bits);
    _mm256_blendv_epi8(folded, splat(DIGIT), within(bytes, b'0', 10))
}

const fn counting() -> [u8; LANES] {
    let (mut lanes, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        lanes[lane] = lane as u8;
        lane += 1;
    }
    lanes
}

#[inline]
#[target_feature(enable = "avx2")]
fn load(bytes: &[u8; LANES]) -> __m256i {
    // SAFETY: the reference covers the 32 bytes read, and the load needs no alignment.
    unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
}

/// Loads fewer than 32 bytes without a copy. The lanes past them hold no meaning.
#[inline]
#[target_feature(enable = "avx2")]
fn load_short(bytes: &[u8]) -> __m256i {
    let (words, odd) = bytes.as_chunks::<4>();
    let odd = odd
        .iter()
        .rfold(0, |word, &byte| word << 8 | i32::from(byte));
    let indices = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let whole = _mm256_cmpgt_epi32(_mm256_set1_epi32(words.len() as i32), indices);
    // SAFETY: the mask selects only the words that `words` holds, and no other is touched.
    let words = unsafe { _mm256_maskload_epi32(words.as_ptr().cast(), whole) };
    _mm256_blendv_epi8(_mm256_set1_epi32(odd), words, whole)
}

#[inline]
#[target_feature(enable = "avx2")]
fn splat(byte: u8) -> __m256i {
    _mm256_set1_epi8(byte as i8)
}

#[inline]
#[target_feature(enable = "avx2")]
fn pick(table: &[u8; 16], indices: __m256i) -> __m256i {
    // SAFETY: the reference covers the 16 bytes read, and the load needs no alignment.
    let table = unsafe { _mm_loadu_si128(table.as_ptr().cast()) };
    _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), indices)
}

/// Adds bytes to four 64-bit sums.
#[inline]
#[target_feature(enable = "avx2")]
fn add_bytes(sums: __m256i, bytes: __m256i) -> __m256i {
    _mm256_add_epi64(sums, _mm256_sad_epu8(bytes, splat(0)))
}

#[inline]
#[target_feature(enable = "avx2")]
fn total(sums: __m256i) -> u64 {
    let two = _mm_add_epi64(
        _mm256_castsi256_si128(sums),
        _mm256_extracti128_si256::<1>(sums),
    );
    (_mm_cvtsi128_si64(two) + _mm_extract_epi64::<1>(two)) as u64
}
