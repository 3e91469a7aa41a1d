//! The pass over every byte, 64 at a time. `scalar` is its twin.
//!
//! On Sapphire Rapids it takes three fifths of the time of `avx2`. To compare the two, set
//! `TOKGUARD_NO_AVX512`.
#![allow(unsafe_code)]

use super::features::{CHECK_FACTOR, CLASSES, DIGIT, EDGE, SLOT_FACTOR, WIDE, fold};
use super::format::LEVELS;
use super::groups::Groups;
use super::scalar::Sums;
use super::weights::Weights;
use crate::once;
use std::arch::x86_64::*;
use std::mem::transmute;
use std::sync::OnceLock;

const LANES: usize = 64;
/// A gather takes as long for one lane as for all, so shorter text is left to `avx2`.
pub const SHORTEST: usize = 16;

/// The first two tables fold ASCII. The other two map a folded byte's top six bits to its class:
/// one for the byte before the priced byte, and one for the priced byte itself.
static TABLES: [[u8; LANES]; 4] = {
    let (mut tables, mut lane) = ([[0; _]; _], 0);
    while lane < LANES {
        tables[0][lane] = fold(lane as u8);
        tables[1][lane] = fold((LANES + lane) as u8);
        tables[2][lane] = 4 * CLASSES[lane >> 2];
        tables[3][lane] = CLASSES[lane >> 2];
        lane += 1;
    }
    tables
};

/// A processor that has what the pass needs, and is known to gain by it.
pub struct Cpu(());

impl Cpu {
    /// The pass depends on gathers. They are slower than single loads on AMD, and on Intel before
    /// Sapphire Rapids once its microcode is updated. FP16 is asked for only because it tells the
    /// later Intel processors from those.
    #[inline]
    pub fn found() -> Option<Self> {
        static FOUND: OnceLock<bool> = OnceLock::new();
        let found = once::made(&FOUND, || {
            is_x86_feature_detected!("avx512fp16")
                && is_x86_feature_detected!("avx512vbmi")
                && is_x86_feature_detected!("popcnt")
                && std::env::var_os("TOKGUARD_NO_AVX512").is_none()
        });
        found.then_some(Cpu(()))
    }

    #[inline]
    pub fn sums(self, weights: &Weights, text: &[u8]) -> Sums {
        // SAFETY: the callee needs only the features that `found` found.
        unsafe { scan(weights, text) }
    }
}

#[target_feature(enable = "avx512vbmi,popcnt")]
fn scan(weights: &Weights, text: &[u8]) -> Sums {
    let Some((&first, rest)) = text.split_first() else {
        return Sums::default();
    };
    // Each lane loads the byte after the one that it prices. So the text's last byte is always left
    // for the final block, even when `tail` is empty.
    let (blocks, tail) = rest.as_chunks::<LANES>();
    let filled = (1 << tail.len()) - 1;
    // SAFETY: the mask selects only the bytes that `tail` holds, and no other is touched.
    let last = unsafe { _mm512_mask_loadu_epi8(all(EDGE), filled, tail.as_ptr().cast()) };
    let mut kernel = Kernel {
        table: weights,
        previous: _mm512_set1_epi32(i32::from_le_bytes([EDGE, EDGE, EDGE, fold(first)])),
        letters: u64::from(fold(first) >> 7) << 63,
        missed: 0,
        weights: all(0),
        words: 0,
        wide: u64::from(first >> 7),
        groups: Groups::default(),
    };
    // A block is read, looked up and priced in three rounds, which hides the latency of each.
    let mut blocks = blocks.iter().map(|block| vector(*block)).chain([last]);
    let (mut keys, mut found) = (kernel.read(blocks.next().unwrap_or(last)), None);
    for block in blocks {
        if let Some(found) = found {
            kernel.price(found, u64::MAX);
        }
        found = Some(kernel.find(keys));
        keys = kernel.read(block);
    }
    let last = kernel.find(keys);
    if let Some(found) = found {
        kernel.price(found, u64::MAX);
    }
    kernel.price(last, filled << 1 | 1);
    Sums {
        weights: _mm512_reduce_add_epi64(kernel.weights) as u64,
        words: kernel.words,
        digit_groups: kernel.groups.count,
        has_wide: kernel.wide != 0,
    }
}

struct Kernel<'a> {
    table: &'a Weights,
    /// The folded bytes of the block read last, and their top bits.
    previous: __m512i,
    letters: u64,
    /// The lanes without a slot in the block priced last.
    missed: u64,
    weights: __m512i,
    words: u64,
    wide: u64,
    groups: Groups,
}

/// A block between two of the three rounds. Unpacking to 16 bits splits it in two halves.
#[derive(Clone, Copy)]
struct Block<Half> {
    halves: [Half; 2],
    checks: [__m512i; 2],
    classes: __m512i,
    word_ends: u64,
}

type Slots = __m512i;
/// The entries of the even slots and of the odd ones, in 32 bits each.
type Entries = [__m512i; 2];

impl Kernel<'_> {
    #[inline]
    #[target_feature(enable = "avx512vbmi,popcnt")]
    fn read(&mut self, bytes: __m512i) -> Block<Slots> {
        let [low, high, as_before, as_here] = TABLES.map(vector);
        let wide = _mm512_movepi8_mask(bytes);
        let d = _mm512_mask_mov_epi8(_mm512_permutex2var_epi8(low, bytes, high), wide, all(WIDE));
        let carried = _mm512_alignr_epi64::<6>(d, self.previous);
        let c = _mm512_alignr_epi8::<15>(d, carried);
        let b = _mm512_alignr_epi8::<14>(d, carried);
        let a = _mm512_alignr_epi8::<13>(d, carried);
        self.groups.add::<64>(_mm512_cmpeq_epi8_mask(c, all(DIGIT)));

        let class = |table, bytes| _mm512_permutexvar_epi8(_mm512_srli_epi16::<2>(bytes), table);
        let classes = _mm512_or_si512(class(as_before, b), class(as_here, c));

        let letters = _mm512_movepi8_mask(d);
        let [in_a, in_b, in_c] = [3, 2, 1].map(|by| letters << by | self.letters >> (64 - by));
        (self.previous, self.letters, self.wide) = (d, letters, self.wide | wide);
        let word_ends = in_b & !in_c;
        let a = _mm512_maskz_mov_epi8(in_a & in_b & in_c, _mm512_or_si512(a, all(0x20)));
        let b = _mm512_maskz_mov_epi8(!word_ends, b);
        let d = _mm512_maskz_mov_epi8(!(in_c ^ letters), d);
        let before = [_mm512_unpacklo_epi8(b, a), _mm512_unpackhi_epi8(b, a)];
        let here = [_mm512_unpacklo_epi8(d, c), _mm512_unpackhi_epi8(d, c)];
        let times =
            |i: usize, factor: u16| _mm512_mullo_epi16(before[i], _mm512_set1_epi16(factor as i16));
        let slots = |i: usize| _mm512_add_epi16(times(i, SLOT_FACTOR), here[i]);
        Block {
            halves: [slots(0), slots(1)],
            checks: [times(0, CHECK_FACTOR), times(1, CHECK_FACTOR)],
            classes,
            word_ends,
        }
    }

    #[inline]
    #[target_feature(enable = "avx512vbmi,popcnt")]
    fn find(&self, block: Block<Slots>) -> Block<Entries> {
        let entries = self.table.grams.0.as_ptr().cast();
        // SAFETY: each index is below 65,536, and the table's spare entry covers the last word.
        let gather = |slots| unsafe { _mm512_i32gather_epi32::<2>(slots, entries) };
        let half = |i: usize| {
            let even = _mm512_and_si512(block.halves[i], _mm512_set1_epi32(0xffff));
            [
                gather(even),
                gather(_mm512_srli_epi32::<16>(block.halves[i])),
            ]
        };
        Block {
            halves: [half(0), half(1)],
            checks: block.checks,
            classes: block.classes,
            word_ends: block.word_ends,
        }
    }

    #[inline]
    #[target_feature(enable = "avx512vbmi,popcnt")]
    fn price(&mut self, block: Block<Entries>, used: u64) {
        let half = |i: usize| {
            let [even, odd] = block.halves[i];
            let even = _mm512_and_si512(even, _mm512_set1_epi32(0xffff));
            let entries = _mm512_or_si512(even, _mm512_slli_epi32::<16>(odd));
            let weights = _mm512_sub_epi16(entries, block.checks[i]);
            _mm512_min_epu16(weights, _mm512_set1_epi16(LEVELS as i16))
        };
        let found = _mm512_packus_epi16(half(0), half(1));
        let missed = _mm512_movepi8_mask(found);
        let again = missed & (missed << 1 | self.missed >> 63);
        self.missed = missed;
        let fallback = |weights, lanes, i: usize| {
            // SAFETY: both are 16 bytes of plain integers.
            let row = unsafe { transmute::<[u8; 16], __m128i>(self.table.misses[i]) };
            _mm512_mask_shuffle_epi8(weights, lanes, _mm512_broadcast_i32x4(row), block.classes)
        };
        let weights = _mm512_maskz_mov_epi8(used, fallback(fallback(found, missed, 0), again, 1));
        self.weights = _mm512_add_epi64(self.weights, _mm512_sad_epu8(weights, all(0)));
        self.words += u64::from((block.word_ends & used).count_ones());
    }
}

#[inline]
fn vector(bytes: [u8; LANES]) -> __m512i {
    // SAFETY: both are 64 bytes of plain integers.
    unsafe { transmute(bytes) }
}

#[inline]
fn all(byte: u8) -> __m512i {
    vector([byte; LANES])
}
