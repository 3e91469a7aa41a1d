//! The pass over every byte, 16 at a time, on 64-bit Arm. `scalar` is its twin.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::mem::transmute;

use super::features::{CHECK_FACTOR, CLASSES, DIGIT, EDGE, SLOT_FACTOR, WIDE, fold};
use super::format::LEVELS;
use super::groups::Groups;
use super::scalar::Sums;
use super::weights::Weights;
use crate::simd::neon::{between, bits, equals, top_bit, vector};

const LANES: usize = 16;

#[inline]
pub fn sums(weights: &Weights, text: &[u8]) -> Sums {
    // SAFETY: every 64-bit Arm processor has NEON.
    unsafe { scan(weights, text) }
}

#[target_feature(enable = "neon")]
fn scan(weights: &Weights, text: &[u8]) -> Sums {
    let Some((&first, rest)) = text.split_first() else {
        return Sums::default();
    };
    let mut kernel = Kernel {
        table: weights,
        previous: vsetq_lane_u8::<15>(fold(first), vdupq_n_u8(EDGE)),
        missed: vdupq_n_u8(0),
        weights: 0,
        words: 0,
        largest: vdupq_n_u8(first),
        groups: Groups::default(),
    };
    // Each lane loads the byte after the one that it prices. So the text's last byte is always left
    // for the final block, even when `tail` is empty.
    let (blocks, tail) = rest.as_chunks::<LANES>();
    for &block in blocks {
        kernel.price(vector(block), vdupq_n_u8(u8::MAX));
    }
    let mut last = [EDGE; LANES];
    last[..tail.len()].copy_from_slice(tail);
    let lanes = vector(std::array::from_fn(|lane| lane as u8));
    kernel.price(vector(last), between(lanes, 0, tail.len() as u8));
    Sums {
        weights: kernel.weights,
        words: kernel.words,
        digit_groups: kernel.groups.count,
        has_wide: vmaxvq_u8(kernel.largest) >= WIDE,
    }
}

struct Kernel<'a> {
    table: &'a Weights,
    /// The folded bytes of the block before.
    previous: uint8x16_t,
    /// The lanes of that block whose gram had no slot.
    missed: uint8x16_t,
    weights: u64,
    words: u64,
    largest: uint8x16_t,
    groups: Groups,
}

impl Kernel<'_> {
    /// `a` to `d` are the four bytes of a gram, as in `features`.
    #[inline]
    #[target_feature(enable = "neon")]
    fn price(&mut self, bytes: uint8x16_t, used: uint8x16_t) {
        let lower = |bytes| vorrq_u8(bytes, vdupq_n_u8(0x20));
        let letters = vandq_u8(between(lower(bytes), b'a', b'z'), vdupq_n_u8(0x80));
        let d = vorrq_u8(vminq_u8(bytes, vdupq_n_u8(WIDE)), letters);
        let d = vbslq_u8(between(bytes, b'0', b'9'), vdupq_n_u8(DIGIT), d);
        let c = vextq_u8::<15>(self.previous, d);
        let b = vextq_u8::<14>(self.previous, d);
        let a = vextq_u8::<13>(self.previous, d);
        (self.previous, self.largest) = (d, vmaxq_u8(self.largest, bytes));
        self.groups.add::<16>(bits(equals(c, DIGIT)));

        let class = |bytes| vqtbl1q_u8(vector(CLASSES), vshrq_n_u8::<4>(bytes));
        let classes = vorrq_u8(vshlq_n_u8::<2>(class(b)), class(c));

        let word_ends = top_bit(vbicq_u8(b, c));
        self.words += u64::from(vaddvq_u8(vshrq_n_u8::<7>(vandq_u8(word_ends, used))));
        let a = vandq_u8(lower(a), top_bit(vandq_u8(vandq_u8(a, b), c)));
        let b = vbicq_u8(b, word_ends);
        let d = vbicq_u8(d, top_bit(veorq_u8(c, d)));
        let low = self.look_up(vzip1q_u8(b, a), vzip1q_u8(d, c));
        let high = self.look_up(vzip2q_u8(b, a), vzip2q_u8(d, c));
        let found = vcombine_u8(low, high);

        let missed = vcgeq_u8(found, vdupq_n_u8(LEVELS as u8));
        let after_miss = vextq_u8::<15>(self.missed, missed);
        self.missed = missed;
        let fallback = |row: usize| vqtbl1q_u8(vector(self.table.misses[row]), classes);
        let fallback = vbslq_u8(after_miss, fallback(1), fallback(0));
        let weights = vandq_u8(vbslq_u8(missed, fallback, found), used);
        self.weights += u64::from(vaddlvq_u8(weights));
    }

    /// The weights of eight grams, or [`LEVELS`] and more for those without a slot.
    #[inline]
    #[target_feature(enable = "neon")]
    fn look_up(&self, before: uint8x16_t, here: uint8x16_t) -> uint8x8_t {
        let before = vreinterpretq_u16_u8(before);
        let slots = vmlaq_n_u16(vreinterpretq_u16_u8(here), before, SLOT_FACTOR);
        // SAFETY: both are 16 bytes of plain integers.
        let slots = unsafe { transmute::<uint16x8_t, [u16; 8]>(slots) };
        let entries = slots.map(|slot| self.table.grams.0[usize::from(slot)]);
        // SAFETY: likewise.
        let entries = unsafe { transmute::<[u16; 8], uint16x8_t>(entries) };
        vqmovn_u16(vmlsq_n_u16(entries, before, CHECK_FACTOR))
    }
}
