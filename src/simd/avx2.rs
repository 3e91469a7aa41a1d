//! For x86-64 with AVX2. Escapes come every few dozen bytes in source code, so these loops take
//! them without a branch.

use std::arch::x86_64::*;

use super::escapes::{self, FLIPS, SLOTS, SQUEEZES, StringMasks, escape_starts};
use super::portable;
use super::scalar::{self, Run, Unit};

#[target_feature(enable = "avx2")]
pub fn extra_len<T: Unit, const JSON: bool, const ENCODED: bool>(units: &[T]) -> u64 {
    portable::extra_len::<T, JSON, ENCODED>(units)
}

/// Counts the common two-byte escapes. Text that needs any other is left to [`extra_len`].
#[target_feature(enable = "avx2")]
pub fn escapes_len(utf8: &[u8]) -> u64 {
    /// Each byte that has a two-byte escape, except the form feed, at the index of its low four bits.
    const ESCAPED: [u8; 32] = {
        let (mut bytes, mut index) = ([0xFF; 32], 0);
        while index < 12 {
            let byte = b"\"\\\x08\t\n\r"[index / 2];
            bytes[byte as usize % 16 + index % 2 * 16] = byte;
            index += 1;
        }
        bytes
    };
    /// Selects the last bytes of a row.
    static TAIL: [[u8; 32]; 2] = [[0; 32], [0xFF; 32]];
    let Some(last) = utf8.last_chunk() else {
        return scalar::extra_len::<u8, true, true>(utf8);
    };
    let usual = |row| _mm256_cmpeq_epi8(_mm256_shuffle_epi8(load(&ESCAPED), row), row);
    let (rows, tail) = utf8.as_chunks();
    let (zero, last) = (_mm256_setzero_si256(), load(last));
    let uncounted = TAIL.as_flattened()[tail.len()..]
        .first_chunk()
        .map_or(zero, |mask| load(mask));
    let mut counts = _mm256_sub_epi8(zero, _mm256_and_si256(usual(last), uncounted));
    let (mut least, mut sums) = (_mm256_or_si256(last, usual(last)), zero);
    // A lane of `counts` can count only to 255.
    for rows in rows.chunks(254) {
        for row in rows {
            let row = load(row);
            let found = usual(row);
            counts = _mm256_sub_epi8(counts, found);
            least = _mm256_min_epu8(least, _mm256_or_si256(row, found));
        }
        (sums, counts) = (_mm256_add_epi64(sums, _mm256_sad_epu8(counts, zero)), zero);
    }
    if bits(equals(_mm256_min_epu8(least, _mm256_set1_epi8(0x20)), 0x20)) != u64::from(u32::MAX) {
        return extra_len::<u8, true, true>(utf8);
    }
    let sums = _mm_add_epi64(
        _mm256_castsi256_si128(sums),
        _mm256_extracti128_si256::<1>(sums),
    );
    (_mm_cvtsi128_si64(sums) + _mm_extract_epi64::<1>(sums)) as u64
}

#[inline]
#[target_feature(enable = "avx2")]
fn load(bytes: &[u8; 32]) -> __m256i {
    // SAFETY: the reference covers the 32 bytes read, and the load needs no alignment.
    unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx2")]
fn equals(bytes: __m256i, byte: u8) -> __m256i {
    _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte as i8))
}

#[inline]
#[target_feature(enable = "avx2")]
fn bits(flags: __m256i) -> u64 {
    u64::from(_mm256_movemask_epi8(flags) as u32)
}

/// Needs only SSE2.
#[inline(always)]
pub fn short_string(bytes: &[u8]) -> Option<usize> {
    let head = bytes.first_chunk::<16>()?;
    // SAFETY: every x86-64 has SSE2, and the reference covers the 16 bytes read.
    let [quotes, others] = unsafe {
        let head = _mm_loadu_si128(head.as_ptr().cast());
        let equals = |byte: u8| _mm_cmpeq_epi8(head, _mm_set1_epi8(byte as i8));
        // As signed numbers, the bytes outside ASCII are below the control bytes.
        let others = _mm_or_si128(equals(b'\\'), _mm_cmplt_epi8(head, _mm_set1_epi8(0x20)));
        [_mm_movemask_epi8(equals(b'"')), _mm_movemask_epi8(others)]
    };
    (quotes & others.wrapping_sub(1) & !others != 0).then(|| quotes.trailing_zeros() as usize)
}

/// Needs only SSE2.
#[inline(always)]
pub fn top_two_bits(block: &[u8; 64]) -> [u64; 2] {
    let rows = block.as_chunks::<16>().0.iter();
    rows.rfold([0; 2], |[top, second], row| {
        // SAFETY: every x86-64 has SSE2, and the reference covers the 16 bytes read.
        let [high, next] = unsafe {
            let row = _mm_loadu_si128(row.as_ptr().cast());
            [row, _mm_add_epi8(row, row)].map(|row| _mm_movemask_epi8(row) as u64)
        };
        [top << 16 | high, second << 16 | next]
    })
}

/// Looks each byte's slot up in `table`; a byte above 0x7F gives zero.
#[inline]
#[target_feature(enable = "avx2")]
fn by_slot(table: [u8; 16], bytes: __m256i) -> __m256i {
    let twice = |table: [u8; 16]| load(&[table; 2].as_flattened().as_chunks().0[0]);
    let high = _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), _mm256_set1_epi8(0x0F));
    let flips = _mm256_shuffle_epi8(twice(FLIPS), high);
    _mm256_shuffle_epi8(twice(table), _mm256_xor_si256(bytes, flips))
}

#[target_feature(enable = "avx2")]
pub fn string_run(bytes: &[u8]) -> Run {
    escapes::string_run(bytes, |block| {
        let [low, high] = [0, 1].map(|half| load(&block.as_chunks().0[half]));
        let mask = |test: &dyn Fn(__m256i) -> __m256i| bits(test(low)) | bits(test(high)) << 32;
        // Flipping bit 1 moves the quote to 0x20, next to the control bytes.
        let flipped = |half| _mm256_xor_si256(half, _mm256_set1_epi8(2));
        let space = _mm256_set1_epi8(0x20);
        StringMasks {
            ends: mask(&|half| equals(_mm256_max_epu8(flipped(half), space), 0x20)),
            backslashes: mask(&|half| equals(half, b'\\')),
            letters: mask(&|half| _mm256_cmpeq_epi8(by_slot(SLOTS[0], half), half)),
            wide: mask(&|half| half),
        }
    })
}

/// Swaps the bytes at the bits of `seconds` for what they stand for.
#[inline]
#[target_feature(enable = "avx2")]
fn meanings(block: __m256i, seconds: u64) -> __m256i {
    const ONES: i64 = 0x0101_0101_0101_0101;
    let each_byte = _mm256_setr_epi64x(0, ONES, 2 * ONES, 3 * ONES);
    let each_bit = _mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64);
    let spread = _mm256_shuffle_epi8(_mm256_set1_epi32(seconds as i32), each_byte);
    let flags = _mm256_cmpeq_epi8(_mm256_and_si256(spread, each_bit), each_bit);
    _mm256_blendv_epi8(block, by_slot(SLOTS[1], block), flags)
}

#[target_feature(enable = "avx2")]
pub fn unescape(bytes: &[u8], take: usize, out: &mut Vec<u8>) -> usize {
    let take = take.min(bytes.len());
    out.reserve(take + 8);
    let spare = out.spare_capacity_mut().as_mut_ptr().cast::<u8>();
    let (mut at, mut written, mut pending) = (0, 0, 0);
    // Unescapes a block, unless it holds a `\u`. Its first `done` bytes are skipped.
    let mut step = |block: &[u8; 32], done: usize| {
        let (block, skipped) = (load(block), (1 << done) - 1);
        let starts = escape_starts(bits(equals(block, b'\\')) & !skipped, pending << done);
        let seconds = starts << 1 | pending << done;
        if seconds & bits(equals(block, b'u')) != 0 {
            return false;
        }
        let block = meanings(block, seconds);
        let halves = [
            _mm256_castsi256_si128(block),
            _mm256_extracti128_si256::<1>(block),
        ];
        let words = halves.map(|half| [half, _mm_unpackhi_epi64(half, half)]);
        for (&word, dropped) in words
            .as_flattened()
            .iter()
            .zip((starts | skipped).to_le_bytes())
        {
            let squeeze = _mm_cvtsi64_si128(SQUEEZES.0[usize::from(dropped)] as i64);
            // SAFETY: no more is written than was read, so these 8 bytes end within what was
            // reserved above.
            unsafe { _mm_storel_epi64(spare.add(written).cast(), _mm_shuffle_epi8(word, squeeze)) };
            written += usize::from(SQUEEZES.1[usize::from(dropped)]);
        }
        (at, pending) = (at + 32 - done, starts >> 31);
        true
    };
    let (blocks, tail) = bytes[..take].as_chunks();
    if blocks.iter().all(|block| step(block, 0))
        && !tail.is_empty()
        && let Some(last) = bytes[..take].last_chunk()
    {
        step(last, 32 - tail.len());
    }
    // SAFETY: the steps initialised `written` bytes of the spare capacity.
    unsafe { out.set_len(out.len() + written) };
    at -= pending as usize;
    at + scalar::unescape(&bytes[at..], take - at, out)
}

#[target_feature(enable = "avx2")]
pub fn narrow<T: Unit>(units: &[T], take: usize, out: &mut Vec<u8>) -> usize {
    portable::narrow(units, take, out)
}
