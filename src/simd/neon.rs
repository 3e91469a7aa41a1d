//! For 64-bit Arm, which always has NEON.

use std::arch::aarch64::*;
use std::mem::transmute;

use super::escapes::{self, FLIPS, SLOTS, SQUEEZES, StringMasks, escape_starts};
use super::scalar::{self, Run};

/// Each lane's bit in a mask, for two sets of eight lanes.
const LANE_BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128];

#[inline]
pub fn vector(bytes: [u8; 16]) -> uint8x16_t {
    // SAFETY: both are 16 bytes of plain integers.
    unsafe { transmute(bytes) }
}

/// A bit for each byte of `block`, set where `test` gives all ones.
#[inline]
#[target_feature(enable = "neon")]
pub fn mask(block: &[u8; 64], test: impl Fn(uint8x16_t) -> uint8x16_t) -> u64 {
    let row = |n: usize| vandq_u8(test(vector(block.as_chunks().0[n])), vector(LANE_BITS));
    let fours = vpaddq_u8(vpaddq_u8(row(0), row(1)), vpaddq_u8(row(2), row(3)));
    vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)))
}

/// A bit for each lane that is all ones.
#[inline]
#[target_feature(enable = "neon")]
pub fn bits(flags: uint8x16_t) -> u64 {
    let flags = vandq_u8(flags, vector(LANE_BITS));
    u64::from(vaddv_u8(vget_low_u8(flags))) | u64::from(vaddv_u8(vget_high_u8(flags))) << 8
}

#[inline]
#[target_feature(enable = "neon")]
pub fn equals(bytes: uint8x16_t, byte: u8) -> uint8x16_t {
    vceqq_u8(bytes, vdupq_n_u8(byte))
}

/// All ones where the top bit is set.
#[inline]
#[target_feature(enable = "neon")]
pub fn top_bit(bytes: uint8x16_t) -> uint8x16_t {
    vcltzq_s8(vreinterpretq_s8_u8(bytes))
}

/// All ones from `first` to `last`.
#[inline]
#[target_feature(enable = "neon")]
pub fn between(bytes: uint8x16_t, first: u8, last: u8) -> uint8x16_t {
    vcleq_u8(vsubq_u8(bytes, vdupq_n_u8(first)), vdupq_n_u8(last - first))
}

#[inline]
#[target_feature(enable = "neon")]
pub fn short_string(bytes: &[u8]) -> Option<usize> {
    let head = bytes.first_chunk()?;
    let row = vector(*head);
    let special = vorrq_u8(equals(row, b'"'), equals(row, b'\\'));
    let stops = vornq_u8(special, between(row, 0x20, 0x7F));
    // Narrowing leaves four bits for each byte.
    let nibbles = vshrn_n_u16::<4>(vreinterpretq_u16_u8(stops));
    let len = vget_lane_u64::<0>(vreinterpret_u64_u8(nibbles)).trailing_zeros() as usize / 4;
    (head.get(len) == Some(&b'"')).then_some(len)
}

#[inline]
#[target_feature(enable = "neon")]
pub fn top_two_bits(block: &[u8; 64]) -> [u64; 2] {
    [0x80, 0x40].map(|bit| mask(block, |row| vtstq_u8(row, vdupq_n_u8(bit))))
}

/// Looks each byte's slot up in `table`.
#[inline]
#[target_feature(enable = "neon")]
fn by_slot(table: [u8; 16], bytes: uint8x16_t) -> uint8x16_t {
    let flips = vqtbl1q_u8(vector(FLIPS), vshrq_n_u8::<4>(bytes));
    // An index with its top bit set gives zero, which no byte outside ASCII equals.
    let slots = vandq_u8(veorq_u8(bytes, flips), vdupq_n_u8(0x8F));
    vqtbl1q_u8(vector(table), slots)
}

#[target_feature(enable = "neon")]
pub fn string_run(bytes: &[u8]) -> Run {
    escapes::string_run(bytes, |block| StringMasks {
        ends: mask(block, |row| {
            vorrq_u8(equals(row, b'"'), between(row, 0, 0x1F))
        }),
        backslashes: mask(block, |row| equals(row, b'\\')),
        letters: mask(block, |row| vceqq_u8(by_slot(SLOTS[0], row), row)),
        wide: mask(block, |row| top_bit(row)),
    })
}

#[target_feature(enable = "neon")]
pub fn unescape(bytes: &[u8], take: usize, out: &mut Vec<u8>) -> usize {
    let take = take.min(bytes.len());
    out.reserve(take + 8);
    // `pending` is 1 when the first byte of a row is the second of an escape.
    let (mut at, mut pending) = (0, 0);
    for &row in bytes[..take].as_chunks().0 {
        let row = vector(row);
        let starts = escape_starts(bits(equals(row, b'\\')), pending);
        let [low, high, ..] = (starts << 1 | pending).to_le_bytes();
        let seconds = vtstq_u8(
            vcombine_u8(vdup_n_u8(low), vdup_n_u8(high)),
            vector(LANE_BITS),
        );
        if vmaxvq_u8(vandq_u8(seconds, equals(row, b'u'))) != 0 {
            break;
        }
        let row = vbslq_u8(seconds, by_slot(SLOTS[1], row), row);
        let halves = [vget_low_u8(row), vget_high_u8(row)];
        for (half, dropped) in halves.into_iter().zip(starts.to_le_bytes()) {
            let (len, dropped) = (out.len(), usize::from(dropped));
            let kept = vtbl1_u8(half, vcreate_u8(SQUEEZES.0[dropped]));
            out.extend_from_slice(&vget_lane_u64::<0>(vreinterpret_u64_u8(kept)).to_le_bytes());
            out.truncate(len + usize::from(SQUEEZES.1[dropped]));
        }
        (at, pending) = (at + 16, starts >> 15);
    }
    at -= pending as usize;
    at + scalar::unescape(&bytes[at..], take - at, out)
}
