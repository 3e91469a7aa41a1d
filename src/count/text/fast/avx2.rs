//! The pass over every byte, 32 at a time. `scalar` is its twin.
#![allow(unsafe_code)]

use super::features::{CHECK_FACTOR, CLASSES, DIGIT, EDGE, SLOT_FACTOR, WIDE, fold};
use super::format::{LEVELS, SLOTS};
use super::groups::Groups;
use super::scalar::Sums;
use super::weights::Weights;
use std::arch::x86_64::*;
use std::array;
use std::hint::black_box;
use std::mem::transmute;

const LANES: usize = 32;
/// How many blocks are read before the first is priced.
const AHEAD: usize = 2;

/// Every vector that the pass needs and that does not depend on the text. An instruction can read
/// one straight from memory, whereas each literal would add an instruction to the loop.
pub struct Constants {
    zero: __m256i,
    case_bit: __m256i,
    top_bit: __m256i,
    low_half: __m256i,
    digit: __m256i,
    letters: Range,
    digits: Range,
    classes: [__m256i; 2],
    misses: [__m256i; 2],
    slot_factor: __m256i,
    check_factor: __m256i,
    levels: __m256i,
    lanes: __m256i,
}

/// Moves a range of bytes to the bottom of the signed ones, where one comparison finds it.
struct Range {
    shift: __m256i,
    end: __m256i,
}

impl Constants {
    pub fn new(misses: &[[u8; 16]; 2]) -> Self {
        const { assert!(WIDE == 0x80) };
        let all = |byte: u8| vector([byte; LANES]);
        let twice = |table: [u8; 16]| vector(array::from_fn(|lane| table[lane % 16]));
        let words = |word: u16| vector(array::from_fn(|lane| word.to_le_bytes()[lane % 2]));
        let range = |first: u8, count: u8| Range {
            shift: all(0x80 - first),
            end: all(0x80 + count),
        };
        Self {
            zero: all(0),
            case_bit: all(0x20),
            top_bit: all(0x80),
            low_half: all(0x0f),
            digit: all(DIGIT),
            letters: range(b'a', 26),
            digits: range(b'0', 10),
            classes: [twice(CLASSES.map(|class| 4 * class)), twice(CLASSES)],
            misses: misses.map(twice),
            slot_factor: words(SLOT_FACTOR),
            check_factor: words(CHECK_FACTOR),
            levels: words(LEVELS),
            lanes: vector(array::from_fn(|lane| lane as u8)),
        }
    }
}

/// A processor that has what the pass needs.
pub struct Cpu(());

impl Cpu {
    #[inline]
    pub fn found() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt")).then_some(Cpu(()))
    }

    #[inline]
    pub fn sums(self, weights: &Weights, text: &[u8]) -> Sums {
        // SAFETY: the callee needs only the features that `found` found.
        unsafe { scan(weights, text) }
    }
}

#[target_feature(enable = "avx2,popcnt")]
fn scan(weights: &Weights, text: &[u8]) -> Sums {
    let Some((&first, rest)) = text.split_first() else {
        return Sums::default();
    };
    // Each lane loads the byte after the one that it prices. So the text's last byte is always left
    // for the final block, even when `tail` is empty.
    let (blocks, tail) = rest.as_chunks::<LANES>();
    let k = &weights.constants;
    let mut kernel = Kernel {
        k,
        entries: &weights.grams.0,
        previous: _mm256_set1_epi32(i32::from_le_bytes([EDGE, EDGE, EDGE, fold(first)])),
        found: _mm256_setzero_si256(),
        weights: _mm256_setzero_si256(),
        words: 0,
        top_bits: i32::from(first >> 7),
        groups: Groups::default(),
    };
    let used = _mm256_cmpgt_epi8(_mm256_set1_epi8(tail.len() as i8 + 1), k.lanes);
    let read_tail = |kernel: &mut Kernel| kernel.read(load_short(tail), _mm256_movemask_epi8(used));
    let last = if blocks.is_empty() {
        read_tail(&mut kernel)
    } else {
        // A block waits in memory between its reading and its look-ups. That hides the latency of
        // both and frees registers. The pass takes 15% less time than with blocks kept in registers.
        let mut waiting = [Block::EMPTY; 2 * AHEAD];
        let (waiting, all) = (black_box(&mut waiting), _mm256_set1_epi8(-1));
        for (index, block) in blocks.iter().enumerate() {
            waiting[index % waiting.len()] = kernel.read(vector(*block), -1);
            if let Some(index) = index.checked_sub(AHEAD) {
                kernel.price::<LANES>(&waiting[index % waiting.len()], all);
            }
        }
        let last = read_tail(&mut kernel);
        for index in blocks.len().saturating_sub(AHEAD)..blocks.len() {
            kernel.price::<LANES>(&waiting[index % waiting.len()], all);
        }
        last
    };
    match tail.len() {
        ..8 => kernel.price::<8>(&last, used),
        8..16 => kernel.price::<16>(&last, used),
        _ => kernel.price::<LANES>(&last, used),
    }
    let two = _mm_add_epi64(
        _mm256_castsi256_si128(kernel.weights),
        _mm256_extracti128_si256::<1>(kernel.weights),
    );
    Sums {
        weights: (_mm_cvtsi128_si64(two) + _mm_extract_epi64::<1>(two)) as u64,
        words: kernel.words,
        digit_groups: kernel.groups.count,
        has_wide: kernel.top_bits != 0,
    }
}

struct Kernel<'a> {
    k: &'a Constants,
    entries: &'a [u16; SLOTS + 1],
    /// The folded bytes of the block read last.
    previous: __m256i,
    /// The weights of the block priced last, with the top bit set where there was none.
    found: __m256i,
    weights: __m256i,
    words: u64,
    top_bits: i32,
    groups: Groups,
}

/// What pricing a block needs.
#[derive(Clone, Copy)]
struct Block {
    slots: [u16; LANES],
    before: [__m256i; 2],
    classes: __m256i,
}

impl Block {
    const EMPTY: Block = Block {
        slots: [0; _],
        before: [vector([0; _]); _],
        classes: vector([0; _]),
    };
}

impl Kernel<'_> {
    #[inline]
    #[target_feature(enable = "avx2,popcnt")]
    fn read(&mut self, bytes: __m256i, used: i32) -> Block {
        let k = self.k;
        let within = |bytes, range: &Range| {
            _mm256_cmpgt_epi8(range.end, _mm256_add_epi8(bytes, range.shift))
        };
        let letters = within(_mm256_or_si256(bytes, k.case_bit), &k.letters);
        let d = _mm256_min_epu8(bytes, k.top_bit);
        let d = _mm256_or_si256(d, _mm256_and_si256(letters, k.top_bit));
        let d = _mm256_blendv_epi8(d, k.digit, within(bytes, &k.digits));
        let carried = _mm256_permute2x128_si256::<0x21>(self.previous, d);
        let c = _mm256_alignr_epi8::<15>(d, carried);
        let b = _mm256_alignr_epi8::<14>(d, carried);
        let a = _mm256_alignr_epi8::<13>(d, carried);
        self.previous = d;
        self.top_bits |= _mm256_movemask_epi8(bytes);
        self.groups.add::<32>(u64::from(
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(c, k.digit)) as u32,
        ));

        let class = |table, bytes| {
            _mm256_shuffle_epi8(
                table,
                _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), k.low_half),
            )
        };
        let classes = _mm256_or_si256(class(k.classes[0], b), class(k.classes[1], c));

        let blank = |bytes, top_bit| _mm256_blendv_epi8(bytes, k.zero, top_bit);
        let in_word = _mm256_and_si256(_mm256_and_si256(a, b), c);
        let a = _mm256_blendv_epi8(k.zero, _mm256_or_si256(a, k.case_bit), in_word);
        let word_ends = _mm256_andnot_si256(c, b);
        self.words += u64::from((_mm256_movemask_epi8(word_ends) & used).count_ones());
        let b = blank(b, word_ends);
        let d = blank(d, _mm256_xor_si256(c, d));
        let before = [_mm256_unpacklo_epi8(b, a), _mm256_unpackhi_epi8(b, a)];
        let here = [_mm256_unpacklo_epi8(d, c), _mm256_unpackhi_epi8(d, c)];
        let half =
            |i: usize| _mm256_add_epi16(_mm256_mullo_epi16(before[i], k.slot_factor), here[i]);
        // SAFETY: both are 64 bytes of plain integers.
        let slots = unsafe { transmute::<[__m256i; 2], [u16; LANES]>([half(0), half(1)]) };
        Block {
            slots,
            before,
            classes,
        }
    }

    /// Looks up the first `N` lanes, which include all that are `used`.
    #[inline]
    #[target_feature(enable = "avx2,popcnt")]
    fn price<const N: usize>(&mut self, block: &Block, used: __m256i) {
        let k = self.k;
        // Unpacking left lanes 0-7 and 16-23 in the first half, and the others in the second.
        let eight = |at: usize, lane: usize| {
            let e = |i: usize| self.entries[usize::from(block.slots[at + i])] as i16;
            if lane >= N {
                return _mm_setzero_si128();
            }
            _mm_setr_epi16(e(0), e(1), e(2), e(3), e(4), e(5), e(6), e(7))
        };
        let half = |i: usize| {
            let entries = _mm256_setr_m128i(eight(16 * i, 8 * i), eight(16 * i + 8, 8 * i + 16));
            let checks = _mm256_mullo_epi16(block.before[i], k.check_factor);
            _mm256_min_epu16(_mm256_sub_epi16(entries, checks), k.levels)
        };
        let found = _mm256_packus_epi16(half(0), half(1));
        let carried = _mm256_permute2x128_si256::<0x21>(self.found, found);
        let after_miss = _mm256_alignr_epi8::<15>(found, carried);
        self.found = found;
        let fallback = |i: usize| _mm256_shuffle_epi8(k.misses[i], block.classes);
        let fallback = _mm256_blendv_epi8(fallback(0), fallback(1), after_miss);
        let weights = _mm256_and_si256(_mm256_blendv_epi8(found, fallback, found), used);
        self.weights = _mm256_add_epi64(self.weights, _mm256_sad_epu8(weights, k.zero));
    }
}

#[inline]
const fn vector(bytes: [u8; LANES]) -> __m256i {
    // SAFETY: both are 32 bytes of plain integers.
    unsafe { transmute(bytes) }
}

/// Loads fewer than 32 bytes without a copy, and fills the other lanes with [`EDGE`].
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn load_short(bytes: &[u8]) -> __m256i {
    let edges = i32::from_le_bytes([EDGE; 4]);
    let (words, odd) = bytes.as_chunks::<4>();
    let odd = odd
        .iter()
        .rfold(edges, |word, &byte| word << 8 | i32::from(byte));
    let (count, places) = (
        _mm256_set1_epi32(words.len() as i32),
        _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
    );
    let whole = _mm256_cmpgt_epi32(count, places);
    // SAFETY: the mask selects only the words that `words` holds, and no other is touched.
    let words = unsafe { _mm256_maskload_epi32(words.as_ptr().cast(), whole) };
    let last = _mm256_cmpeq_epi32(count, places);
    let rest = _mm256_blendv_epi8(_mm256_set1_epi32(edges), _mm256_set1_epi32(odd), last);
    _mm256_blendv_epi8(rest, words, whole)
}
