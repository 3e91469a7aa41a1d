//! For x86-64 with VBMI2, which closes the gaps in 64 bytes with one instruction.

use std::arch::x86_64::*;
use std::sync::OnceLock;

use super::escapes::escape_starts;
use super::scalar;
use crate::once;

/// What each letter of an escape stands for.
static MEANINGS: [u8; 128] = {
    let (mut meanings, mut letter) = ([0; _], 0);
    while letter < meanings.len() {
        meanings[letter] = scalar::unescaped(letter as u8);
        letter += 1;
    }
    meanings
};

/// Setting `TOKGUARD_NO_AVX512` shows what AVX2 alone would do.
#[inline]
pub fn available() -> bool {
    static FOUND: OnceLock<bool> = OnceLock::new();
    *once::made(&FOUND, || {
        is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("popcnt")
            && std::env::var_os("TOKGUARD_NO_AVX512").is_none()
    })
}

/// The lanes below `len`.
#[inline]
fn first(len: usize) -> u64 {
    if len < 64 { (1 << len) - 1 } else { u64::MAX }
}

/// Up to 64 bytes, and zeros after them.
#[inline]
#[target_feature(enable = "avx512vbmi")]
fn load(bytes: &[u8]) -> __m512i {
    // SAFETY: the mask selects only bytes that the slice holds, and no other is touched.
    unsafe { _mm512_maskz_loadu_epi8(first(bytes.len()), bytes.as_ptr().cast()) }
}

#[target_feature(enable = "avx512vbmi,avx512vbmi2,popcnt")]
pub fn unescape(bytes: &[u8], take: usize, out: &mut Vec<u8>) -> usize {
    let take = take.min(bytes.len());
    out.reserve(take + 64);
    let spare = out.spare_capacity_mut().as_mut_ptr().cast::<u8>();
    let (low, high) = (load(&MEANINGS[..64]), load(&MEANINGS[64..]));
    // `pending` is 1 when the next byte is the second of an escape.
    let (mut at, mut written, mut pending) = (0, 0, 0);
    // Takes a block up to any `\u`, and says whether that was all of it.
    let mut step = |chunk: &[u8]| {
        let block = load(chunk);
        let equal = |byte: u8| _mm512_cmpeq_epi8_mask(block, _mm512_set1_epi8(byte as i8));
        let starts = escape_starts(equal(b'\\'), pending);
        let seconds = starts << 1 | pending;
        let len = match seconds & equal(b'u') {
            0 => chunk.len(),
            units => {
                super::rarely();
                units.trailing_zeros() as usize
            }
        };
        let kept = !starts & first(len);
        let meant = _mm512_permutex2var_epi8(low, block, high);
        let block = _mm512_maskz_compress_epi8(kept, _mm512_mask_mov_epi8(block, seconds, meant));
        // SAFETY: no more is written than was read, so these 64 bytes end within what was
        // reserved above.
        unsafe { _mm512_storeu_si512(spare.add(written).cast(), block) };
        (at, written) = (at + len, written + kept.count_ones() as usize);
        pending = if len < 64 {
            seconds >> len & 1
        } else {
            starts >> 63
        };
        len == chunk.len()
    };
    let (blocks, tail) = bytes[..take].as_chunks::<64>();
    _ = blocks.iter().all(|block| step(block)) && step(tail);
    // SAFETY: the steps initialised `written` bytes of the spare capacity.
    unsafe { out.set_len(out.len() + written) };
    at -= pending as usize;
    at + scalar::unescape(&bytes[at..], take - at, out)
}
